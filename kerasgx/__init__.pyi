from . import attribution as attribution
from . import auditing as auditing
from . import datasets as datasets
from . import drawing as drawing
from . import estimators as estimators
from . import graphs as graphs
from . import layers as layers
from . import models as models
from . import pretrained as pretrained
from . import runs as runs
from . import serving as serving
from . import tasks as tasks
from . import text as text
from .attribution import Explanation as Explanation
from .attribution import attention_maps as attention_maps
from .attribution import compare_explanations as compare_explanations
from .attribution import draw_dense as draw_dense
from .attribution import explain as explain
from .attribution import integrated_gradients as integrated_gradients
from .attribution import overview as overview
from .attribution import weight_paths as weight_paths
from .auditing import audit as audit
from .auditing import with_similar as with_similar
from .graphs import Graph as Graph

__version__: str
