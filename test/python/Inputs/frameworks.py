"""Tests the Python package with PyTorch and JAX. Usage: frameworks.py cpu|cuda [LIBRARY.so]

A machine with no compiler takes a library made of frameworks.kiln.
"""

import sys
import unittest
from pathlib import Path

import jax
import jax.numpy as jnp
import kiln
import numpy as np
import torch
from torch.testing import assert_close

DEVICE, *BUILT = sys.argv[1:]
K = kiln.load(BUILT[0]) if BUILT else kiln.compile(Path(__file__).with_suffix(".kiln"))


class PyTorch(unittest.TestCase):
    def test_results(self) -> None:
        x = torch.randn(1001, device=DEVICE)
        assert_close(K.scale(x, 3), x * 3)
        assert_close(K.scale(x[1:], 3), x[1:] * 3)
        assert_close(K.scale(x[:0], 3), x[:0])
        assert_close(K.best(x), x.argmax())
        assert_close(K.positive(x.bfloat16()), (x.bfloat16().relu(), x.bfloat16() > 0))
        assert_close(K.scale(x.cpu(), 3), x.cpu() * 3)

    def test_nothing_is_copied(self) -> None:
        x, y = torch.zeros(3, device=DEVICE), torch.zeros(3, device=DEVICE)
        K.bump(x[1:])
        self.assertIs(K.scale(x, 2, y=y), y)
        self.assertEqual(y.tolist(), [0, 2, 2])

    def test_residents_and_gradients(self) -> None:
        x = torch.randn(5, device=DEVICE)
        w = torch.nn.Parameter(torch.randn(7, 5, device=DEVICE))
        self.assertRaisesRegex(kiln.ArgumentError, "gradient", K.dot, x, w)
        self.assertRaisesRegex(kiln.ArgumentError, "gradient", K.scale, w[0], 1)
        with torch.no_grad():
            assert_close(K.dot(x, w), w @ x)
            assert_close(K.dot.bind(w=w)(x), w @ x)

    def test_autograd_sees_writes(self) -> None:
        for write in [K.bump, lambda x: K.scale(torch.ones_like(x), 2, y=x)]:
            x, w = torch.ones(2, device=DEVICE), torch.ones(2, device=DEVICE, requires_grad=True)
            loss = (w * x).sum()
            write(x)
            self.assertRaisesRegex(RuntimeError, "inplace", loss.backward)
        with torch.inference_mode():
            x = torch.ones(2, device=DEVICE)
            K.bump(x)
        self.assertEqual(x.tolist(), [2, 2])

    def test_negated_view(self) -> None:
        x = torch.tensor([1 + 2j], device=DEVICE).conj().imag
        self.assertRaisesRegex(kiln.ArgumentError, "resolve_neg", K.scale, x, 1)
        self.assertEqual(K.scale(x.resolve_neg(), 1).tolist(), [-2])

    def test_fault(self) -> None:
        x, at = torch.ones(2, device=DEVICE), torch.tensor([2], device=DEVICE)
        self.assertRaises(kiln.FaultError, K.pick, x, at)
        with self.assertRaises(kiln.FaultError):
            K.pick.launch(x, at)
            K.pick.wait()
        assert_close(K.pick(x, at - 1), x[:1])

    @unittest.skipUnless(DEVICE == "cuda", "only CUDA has streams")
    def test_launches_follow_the_current_stream(self) -> None:
        x = torch.zeros(1 << 26, device=DEVICE)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(20):
                x = K.scale.launch(x + 1, 1)
            self.assertEqual((x.min().item(), x.max().item()), (20, 20))


class Jax(unittest.TestCase):
    def test_results(self) -> None:
        x = jnp.arange(5.0)
        first, second = K.scale(x, 2), K.scale(x, 3)
        self.assertEqual((first.tolist(), second.tolist()), ([0, 2, 4, 6, 8], [0, 3, 6, 9, 12]))
        self.assertEqual(first.device, x.device)
        self.assertEqual([int(best) for best in (K.best(x), K.best(-x))], [4, 0])
        self.assertEqual(K.positive(x.astype(jnp.bfloat16))[1].tolist(), [False] + 4 * [True])
        np.testing.assert_array_equal(K.dot(x, torch.eye(5, device=DEVICE)), x)

    def test_refusals(self) -> None:
        self.assertRaisesRegex(kiln.ArgumentError, "cannot change", K.bump, jnp.ones(2))
        self.assertRaisesRegex(kiln.ArgumentError, "jit", jax.jit(lambda x: K.best(x)), jnp.ones(2))


unittest.main(argv=sys.argv[:1])
