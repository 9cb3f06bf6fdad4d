"""Writes turned.jpg, and what timm makes of it and of the example's cat. See the README."""

import json
from pathlib import Path

import onnxruntime
import timm
import torch
from PIL import ExifTags, Image, ImageOps

HERE = Path(__file__).parent
EXAMPLE = HERE / "../../../examples/classifier"

# As a camera saves a picture that was taken on its side. It is also grey, progressive, and smaller than the model's.
exif = Image.Exif()
exif[ExifTags.Base.Orientation] = 6
small = Image.open(EXAMPLE / "cat.jpg").convert("L").resize((240, 160))
small.transpose(Image.Transpose.ROTATE_90).save(HERE / "turned.jpg", exif=exif, progressive=True)

model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
exported = onnxruntime.InferenceSession(EXAMPLE / "model/model.onnx")
recorded = {}
for path in [EXAMPLE / "cat.jpg", HERE / "turned.jpg"]:
    pixels = prepare(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))[None]
    logits = model(pixels).detach()
    ours = torch.from_numpy(exported.run(None, {"pixel_values": pixels.numpy()})[0])
    torch.testing.assert_close(ours, logits, atol=1e-4, rtol=1e-4)
    best = logits[0].softmax(0).topk(10)
    recorded[path.name] = [[int(index), round(float(share), 5)] for share, index in zip(*best)]
(HERE / "expected.json").write_text(json.dumps(recorded) + "\n")
