"""The streams are not NumPy's, so these check what follows from the distributions. The seeds are fixed."""

import math
import pickle
import unittest

import warpbox.numpy as np

COUNT = 4000
EULER = 0.5772
MOMENTS = [
    ("random", (), 1 / 2, 1 / 12),
    ("uniform", (-1, 5), 2, 3),
    ("normal", (3, 2), 3, 4),
    ("integers", (-3, 7), 1.5, 8.25),
    ("integers", (np.full(COUNT, -3), 7), 1.5, 8.25),
    ("lognormal", (0, 0.25), math.exp(1 / 32), math.expm1(1 / 16) * math.exp(1 / 16)),
    ("exponential", (2,), 2, 4),
    ("rayleigh", (1,), math.sqrt(math.pi / 2), 2 - math.pi / 2),
    ("weibull", (2,), math.sqrt(math.pi) / 2, 1 - math.pi / 4),
    ("pareto", (20,), 1 / 19, 20 / (19**2 * 18)),
    ("laplace", (1, 2), 1, 8),
    ("logistic", (1, 2), 1, 4 * math.pi**2 / 3),
    ("gumbel", (1, 2), 1 + 2 * EULER, 4 * math.pi**2 / 6),
    ("geometric", (0.25,), 4, 12),
    ("gamma", (0.5, 2), 1, 2),
    ("chisquare", (6,), 6, 12),
    ("standard_t", (10,), 0, 1.25),
    ("beta", (2, 6), 1 / 4, 1 / 48),
    ("beta", (0.001, 0.001), 1 / 2, 1 / 4),
    ("binomial", (10, 0.3), 3, 2.1),
    ("poisson", (0.7,), 0.7, 0.7),
    ("poisson", (40,), 40, 40),
]


class Random(unittest.TestCase):
    def test_each_distribution_has_its_mean_and_variance(self):
        rng = np.random.default_rng(5)
        for name, parameters, mean, variance in MOMENTS:
            with self.subTest(name):
                drawn = getattr(rng, name)(*parameters, size=COUNT)
                self.assertAlmostEqual(float(drawn.mean()), mean, delta=4.5 * math.sqrt(variance / COUNT))
                self.assertAlmostEqual(float(drawn.var()), variance, delta=0.25 * variance)

    def test_distributions_of_several_numbers(self):
        rng = np.random.default_rng(6)
        chances = [0.1, 0, 0.6, 0.3]
        covariance = [[2, -1], [-1, 1]]
        close = np.testing.assert_allclose
        close(np.bincount(rng.choice(4, COUNT, p=chances)) / COUNT, chances, atol=0.03)
        close(rng.multinomial(3, chances, COUNT).mean(0) / 3, chances, atol=0.03)
        close(rng.dirichlet([1, 3], COUNT).mean(0), [0.25, 0.75], atol=0.02)
        close(np.cov(rng.multivariate_normal([5, 0], covariance, COUNT).T), covariance, atol=0.2)
        close(np.quantile(rng.standard_cauchy(COUNT), [0.25, 0.75]), [-1, 1], atol=0.2)
        self.assertEqual(sorted(rng.choice(4, 3, replace=False, p=chances).tolist()), [0, 2, 3])

    def test_numbers_follow_from_the_seed_and_the_count_of_draws(self):
        first = np.random.default_rng(7)
        second = np.random.default_rng(7)
        self.assertEqual(first.random(3).tolist(), second.random(9)[:3].tolist())
        kept = pickle.loads(pickle.dumps(first))
        drawn = first.random(3).tolist()
        self.assertEqual([second.random(3).tolist(), kept.random(3).tolist()], [drawn, drawn])
        others = [np.random.default_rng(seed) for seed in (7, 8, 7 + 2**64, [7, 0], None, None)]
        self.assertEqual(len({rng.random() for rng in (first, *first.spawn(2), *others)}), 9)

    def test_integers_reach_both_ends_of_their_type(self):
        rng = np.random.default_rng(8)
        self.assertEqual(np.ptp(rng.integers(0, 255, COUNT, "uint8", endpoint=True)), 255)
        self.assertGreater(rng.integers(0, 2**64, 50, "uint64").max(), 2**63)
        self.assertRaises(ValueError, rng.integers, 0, 257, 1, "uint8")


unittest.main()
