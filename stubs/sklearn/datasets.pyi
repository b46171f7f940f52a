import numpy as np
from numpy.typing import NDArray

def load_sample_image(image_name: str) -> NDArray[np.uint8]: ...
