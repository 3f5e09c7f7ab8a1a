"""Training ResNet-50's last block on Office-31 D-W, on one core and from an empty cache."""

import time

import torch
from common import read_raw_domains, record_rows

from transferable import DANN, Images, SourceOnly
from transferable.training.backbone import trunk_cache

torch.set_num_threads(1)
source, target = (read_raw_domains("office31")[name] for name in ("dslr", "webcam"))
labelled, unlabelled = Images(source.images), Images(target.images)
rows = []
for method in SourceOnly, DANN:
    trunk_cache.TRUNK_CACHE = trunk_cache.TensorCache()
    row = {"Method": method.title}
    for column in "First fit (s)", "With the trunk cached (s)":
        start = time.perf_counter()
        model = method(steps=100, batch_size=16).fit(labelled, source.labels, X_target=unlabelled)
        row["Accuracy (%)"] = 100 * model.score(unlabelled, target.labels)
        row[column] = time.perf_counter() - start
    rows.append(row)
record_rows("end_to_end", rows)
