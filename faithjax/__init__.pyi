# The public API, for type checkers and for the lazy imports of __init__.py.

from .alignment.aligner import Aligner as Aligner
from .api.comparing import compare as compare
from .api.frames import table as table
from .api.links import aer as aer
from .api.loading import load as load
from .api.text_model import TextModel as TextModel
from .api.wrapping import wrap as wrap
from .attribution.deletion import erasure as erasure
from .attribution.methods import attribute as attribute
from .attribution.saliency import word_saliency as word_saliency
from .config import default_config as default_config
from .decoding.beam import beam_search as beam_search
from .decoding.greedy import greedy_search as greedy_search
from .errors import InputError as InputError
from .faithfulness.head_map import head_map as head_map
from .faithfulness.laws import check_laws as check_laws
from .faithfulness.objectives import OBJECTIVES as OBJECTIVES
from .faithfulness.objectives import Objective as Objective
from .faithfulness.one_step import faithful_step as faithful_step
from .faithfulness.penalty import faithfulness_penalty as faithfulness_penalty
from .faithfulness.steering import steering_test as steering_test
from .faithfulness.stress import stress_test as stress_test
from .models.batch import Batch as Batch
from .models.batch import make_batch as make_batch
from .models.causal import Causal as Causal
from .models.convs2s import ConvS2S as ConvS2S
from .models.interface import Model as Model
from .models.interface import Trace as Trace
from .models.interface import teacher_force as teacher_force
from .models.lstm import LSTM as LSTM
from .models.pointer import Pointer as Pointer
from .models.transformer import Transformer as Transformer
from .report.explanation import Explanation as Explanation
from .report.figures import plot_checkpoints as plot_checkpoints
from .report.figures import plot_faithfulness as plot_faithfulness
from .report.figures import plot_head_map as plot_head_map
from .report.figures import plot_scores as plot_scores
from .runtime.precision import matmul_precision as matmul_precision

__version__: str
