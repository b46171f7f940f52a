"""Libraries that give tables, arrays and numbers, of which no more is known."""

from typednn._check.libraries.primitives import host_call

MODULES = ("gym.*", "h5py.*", "librosa.*", "soundfile.*", "skimage.*", "imageio.*")

call_other = host_call
