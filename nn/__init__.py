"""A stack of dense layers on autograd_mini. Samples are columns: X is features × m."""

from .checking.check import check
from .closed_form import closed_form
from .data.scaling import Scaling
from .data.table import Table, read_features, read_iris, read_table
from .layers import Dense
from .network import Network, accuracy, load, mlp
from .show.plots import plot_cost, plot_decisions, plot_gradients, plot_images
from .show.units import draw_network
from .training import History, fit

__all__ = [
    "Dense", "History", "Network", "Scaling", "Table", "accuracy", "check", "closed_form",
    "draw_network", "fit", "load", "mlp", "plot_cost", "plot_decisions", "plot_gradients",
    "plot_images", "read_features", "read_iris", "read_table",
]  # fmt: skip
