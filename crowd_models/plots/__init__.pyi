from .of_chains import convergence as convergence
from .of_items import prevalence as prevalence
from .of_items import probabilities as probabilities
from .of_items import reliability as reliability
from .of_items import uncertain_items as uncertain_items
from .of_workers import confusion as confusion
from .of_workers import membership as membership
from .of_workers import workers as workers
