from .folder import load_model as load_model
from .trial import text_baseline as text_baseline
from .writing import write_run as write_run
