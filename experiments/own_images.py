"""What a pretrained ResNet looks at in three photographs, by each method and baseline."""

from pathlib import Path

import hub_resnet
import pandas as pd

import kerasgx as gx

OUT = Path("out/own_images")
DEPTH, PHOTOGRAPHS, MAX_STEPS = 50, 3, 512
ASKED = {
    "black": {},
    "blur": {"baseline": "blur"},
    "black_and_white": {"baseline": "black_and_white"},
    "last_block": {"layer": "layer4_1"},
    "grad_cam": {"method": "grad_cam"},
    "occlusion": {"method": "occlusion", "baseline": "blur"},
}

model = hub_resnet.resnet(hub_resnet.weights_of(DEPTH))
images, names = hub_resnet.photographs()[:PHOTOGRAPHS], hub_resnet.class_names()
OUT.mkdir(parents=True, exist_ok=True)
rows = []
for way, options in ASKED.items():
    whys = gx.explain(model, images, class_names=names, max_steps=MAX_STEPS, **options)
    for number, why in enumerate(whys):
        why.draw(OUT / f"{number}_{way}.png")
        rows.append((way, why.label, why.probability, why.delta, why.steps, why.converged))
columns = ["way", "label", "probability", "delta", "steps", "converged"]
print(pd.DataFrame(rows, columns=columns).round(3).to_string(index=False))
