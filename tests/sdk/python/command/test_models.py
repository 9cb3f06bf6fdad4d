"""The folder /data is tests/data."""

import array
import unittest
from pathlib import Path

import warpbox
import warpbox.numpy as np
from warpbox import Model, Port

LOOKUP = Path("/data/sdk-models/lookup.onnx")


class Models(unittest.TestCase):
    def test_a_model_lists_its_inputs_and_outputs(self):
        model = Model(LOOKUP)
        self.assertEqual(model.inputs[:2], (Port("ids", np.int64, ("n",)), Port("gain", np.float32, ())))
        self.assertEqual(model.outputs, (Port("rows", np.float32, ("n", 2)), Port("total", np.int32, (1,))))

    def test_plain_values_take_the_declared_types(self):
        model = Model.from_bytes(LOOKUP.read_bytes())
        model.prepare()
        outputs = model(counts=(3, 4), gain=2, ids=[2, 0])
        self.assertEqual(outputs["rows"].tolist(), [[10, 12], [2, 4]])
        self.assertEqual((outputs[1].dtype, outputs[-1].tolist()), (np.int32, [7]))
        self.assertEqual(list(dict(outputs)), ["rows", "total"])

    def test_inputs_can_be_arrays_and_come_in_order(self):
        rows, total = Model(LOOKUP)(np.arange(3)[::-2], np.float32(0.5), counts=array.array("i", [1, 1]))
        rows[0] += 1
        self.assertEqual((rows.tolist(), total.item()), ([[3.5, 4], [0.5, 1]], 2))

    def test_an_exported_model_agrees_with_onnx_runtime(self):
        model = Model("/data/models/bert-script/model.onnx")
        case = Path("/data/models/bert-script/1")
        inputs = {port.name: np.load(case / f"{port.name}.npy").tolist() for port in model.inputs}
        np.testing.assert_allclose(model(**inputs)[0], np.load(case / "output.npy"), rtol=1e-3, atol=1e-4)

    def test_a_wrong_call_names_its_mistake(self):
        model = Model(LOOKUP)
        for error, words, args, kwargs in [
            (TypeError, "'ids' takes int64, and was given floats", ([1.5], 1, [1]), {}),
            (OverflowError, "", ([1], 1, [1 << 40]), {}),
            (TypeError, "given 4 inputs", ([1], 1, [1], 1), {}),
            (TypeError, "'ids' was given twice", ([1], 1, [1]), {"ids": [1]}),
            (warpbox.InvalidArgument, "counts", ([1], 1), {}),
            (warpbox.InvalidArgument, "extra", ([1], 1, [1]), {"extra": 1}),
            (warpbox.InvalidArgument, "gain", ([1], np.float64(1), [1]), {}),
            (IndexError, "", ([3], 1, [1]), {}),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                model(*args, **kwargs)
        with self.assertRaisesRegex(KeyError, "its outputs are .'rows', 'total'"):
            model([1], 1, [1])["logits"]
        compiled = warpbox.compile(lambda ids: model(ids, 1, [1])[0])
        self.assertRaisesRegex(warpbox.InvalidArgument, "cannot run a model", compiled, np.array([1]))
        model.close()
        self.assertRaisesRegex(warpbox.InvalidArgument, "closed", model, [1], 1, [1])

    def test_a_wrong_model_is_refused(self):
        self.assertRaisesRegex(warpbox.NotFound, "absent.onnx", Model, "/data/absent.onnx")
        self.assertRaises(warpbox.InvalidArgument, Model.from_bytes, b"not a model")
        with self.assertRaises(warpbox.Unsupported) as caught:
            Model("/data/sdk-models/unknown.onnx")
        self.assertRegex(caught.exception.details["operators"], "Twist")


unittest.main()
