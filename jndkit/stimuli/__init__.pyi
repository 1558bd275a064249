from ._attacks import fgsm as fgsm
from ._attacks import pgd as pgd
from .directions import adversarial_ray as adversarial_ray
from .directions import crafted_direction as crafted_direction
from .rays import Ray as Ray
from .rays import project as project
