"""Libraries of which it is only known that they change nothing which they are handed."""

MODULES = (
    *["wandb.*", "tensorboardX.*", "mlflow.*", "comet_ml.*", "clearml.*", "neptune.*", "aim.*", "swanlab.*"],
    *["loguru.*", "rich.*", "termcolor.*", "tabulate.*", "beartype.*", "typeguard.*"],
    *["thop.*", "ptflops.*", "torchsummary.*", "torchviz.*", "visdom.*", "tensorboard_logger.*"],
)
