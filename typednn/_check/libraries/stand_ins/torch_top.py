"""The names at the top of `torch` that are neither ops nor values."""

from typednn._check.libraries.stand_ins import modes, passing, training

no_grad = enable_grad = inference_mode = set_grad_enabled = modes.no_grad
autocast, is_autocast_enabled, GradScaler = modes.autocast, modes.is_autocast_enabled, modes.GradScaler
get_default_device, set_default_device = modes.get_default_device, modes.set_default_device
get_default_dtype, set_default_dtype = modes.get_default_dtype, modes.set_default_dtype
set_default_tensor_type = modes.set_default_tensor_type
compile, load, save = passing.compile, training.load, training.save
