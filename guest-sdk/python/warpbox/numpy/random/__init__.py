"""Seeded random numbers, which are the same on every device and in every SDK. They are not NumPy's streams."""

from typing import TYPE_CHECKING, Any

from .. import _missing
from ._generator import Generator as Generator
from ._generator import Size
from ._stream import Streams

if not TYPE_CHECKING:
    __getattr__ = _missing.refuser(__name__)


def default_rng(seed: Any = None) -> Generator:
    return seed if isinstance(seed, Generator) else Generator(seed)


class RandomState(Generator):
    """A generator with NumPy's older names too."""

    def seed(self, seed: Any = None) -> None:
        self._streams = Streams(seed)

    def get_state(self) -> tuple[int | None, int]:
        return self._streams.key, self._streams.used

    def set_state(self, state: tuple[int | None, int]) -> None:
        self._streams.key, self._streams.used = state

    def random_sample(self, size: Size = None) -> Any:
        return self.random(size)

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        return self.standard_normal(shape or None)

    def randint(self, low: Any, high: Any = None, size: Size = None, dtype: Any = int) -> Any:
        drawn = self.integers(low, high, size, dtype)
        return drawn.item() if size is None and drawn.ndim == 0 and dtype is int else drawn


_shared = RandomState()

beta = _shared.beta
binomial = _shared.binomial
bytes = _shared.bytes
chisquare = _shared.chisquare
choice = _shared.choice
dirichlet = _shared.dirichlet
exponential = _shared.exponential
gamma = _shared.gamma
geometric = _shared.geometric
get_state = _shared.get_state
gumbel = _shared.gumbel
laplace = _shared.laplace
logistic = _shared.logistic
lognormal = _shared.lognormal
multinomial = _shared.multinomial
multivariate_normal = _shared.multivariate_normal
normal = _shared.normal
pareto = _shared.pareto
permutation = _shared.permutation
poisson = _shared.poisson
rand = _shared.rand
randint = _shared.randint
randn = _shared.randn
random = _shared.random
random_sample = _shared.random_sample
rayleigh = _shared.rayleigh
seed = _shared.seed
set_state = _shared.set_state
shuffle = _shared.shuffle
standard_cauchy = _shared.standard_cauchy
standard_exponential = _shared.standard_exponential
standard_gamma = _shared.standard_gamma
standard_normal = _shared.standard_normal
standard_t = _shared.standard_t
uniform = _shared.uniform
weibull = _shared.weibull
