# The pipeline. What it runs is set in params.yaml; docs/architecture.md draws the graph.
#
# A stage depends on two files in data/plan: its settings, and a key on the code that it imports.
# So an edit reruns only what it can affect. DVC deletes a stage's outputs before running it,
# unless they `persist`, as those in git do.

stages:
  plan:
    desc: Check params.yaml and write the plan of every stage
    cmd: python stages/plan.py
    params:
      - params.yaml:
    deps: [src/transferable, stages, constraints.txt]
    outs:
      - data/plan
      - metrics/plan: &in_git {cache: false, persist: true}

  download:
    foreach: ${datasets}
    do:
      cmd: python stages/download.py ${key}
      deps:
        - data/plan/datasets/${key}.json
        - data/plan/datasets/${key}.code.json
      outs:
        - data/raw/${key}

  watch:
    foreach: ${own_datasets}
    do:
      cmd: python stages/watch.py ${key}
      always_changed: true # An experiment's copy lacks the files, so DVC cannot watch them.
      deps:
        - data/plan/datasets/${key}.json
        - data/plan/datasets/${key}.code.json
      outs:
        - data/watched/${key}.json: &keep {persist: true} # For a clone that lacks the files.

  index:
    foreach: ${own_datasets}
    do:
      cmd: python stages/index.py ${key} own_datasets
      deps:
        - data/plan/datasets/${key}.json
        - data/plan/datasets/${key}.code.json
        - data/watched/${key}.json
      outs:
        - data/raw/${key}: *keep

  index_list:
    foreach: ${own_lists}
    do:
      cmd: python stages/index.py ${key} own_lists
      always_changed: true # The images that a list names can be anywhere.
      deps:
        - data/plan/datasets/${key}.json
        - data/plan/datasets/${key}.code.json
      outs:
        - data/raw/${key}: *keep

  extract:
    foreach: ${benchmarks}
    do:
      cmd: python stages/extract.py ${key}
      deps:
        - data/plan/features/${key}.json
        - data/plan/features/${key}.code.json
        - data/raw/${item.dataset}
      outs:
        - data/features/${key}
        - data/runs/${key}/ids.json

  # One stage per study.
  train_demo: &train
    matrix:
      benchmark: ${studies.demo.benchmarks}
      method: ${studies.demo.methods}
    cmd: python stages/train.py ${item.benchmark} ${item.method}
    deps:
      - data/plan/train/${item.benchmark}/${item.method}.json
      - data/plan/train/${item.benchmark}/${item.method}.code.json
      - data/features/${item.benchmark}
    outs:
      - data/runs/${item.benchmark}/${item.method}
  train_office31:
    <<: *train
    matrix:
      benchmark: ${studies.office31.benchmarks}
      method: ${studies.office31.methods}
  train_ablation:
    <<: *train
    matrix:
      benchmark: ${studies.ablation.benchmarks}
      method: ${studies.ablation.methods}
  train_office_caltech:
    <<: *train
    matrix:
      benchmark: ${studies.office_caltech.benchmarks}
      method: ${studies.office_caltech.methods}
  train_features:
    <<: *train
    matrix:
      benchmark: ${studies.features.benchmarks}
      method: ${studies.features.methods}
  train_clip:
    <<: *train
    matrix:
      benchmark: ${studies.clip.benchmarks}
      method: ${studies.clip.methods}
  train_category_shift:
    <<: *train
    matrix:
      benchmark: ${studies.category_shift.benchmarks}
      method: ${studies.category_shift.methods}
  train_surf:
    <<: *train
    matrix:
      benchmark: ${studies.surf.benchmarks}
      method: ${studies.surf.methods}
  train_amazon:
    <<: *train
    matrix:
      benchmark: ${studies.amazon.benchmarks}
      method: ${studies.amazon.methods}
  train_amazon_msda:
    <<: *train
    matrix:
      benchmark: ${studies.amazon_msda.benchmarks}
      method: ${studies.amazon_msda.methods}
  train_amazon_one_seed:
    <<: *train
    matrix:
      benchmark: ${studies.amazon_one_seed.benchmarks}
      method: ${studies.amazon_one_seed.methods}
  train_imageclef:
    <<: *train
    matrix:
      benchmark: ${studies.imageclef.benchmarks}
      method: ${studies.imageclef.methods}
  train_office_home:
    <<: *train
    matrix:
      benchmark: ${studies.office_home.benchmarks}
      method: ${studies.office_home.methods}
  train_office_home_one_seed:
    <<: *train
    matrix:
      benchmark: ${studies.office_home_one_seed.benchmarks}
      method: ${studies.office_home_one_seed.methods}
  train_visda:
    <<: *train
    matrix:
      benchmark: ${studies.visda.benchmarks}
      method: ${studies.visda.methods}
  train_amazon_all_labels:
    <<: *train
    matrix:
      benchmark: ${studies.amazon_all_labels.benchmarks}
      method: ${studies.amazon_all_labels.methods}
  train_suite:
    <<: *train
    matrix:
      benchmark: ${studies.suite.benchmarks}
      method: ${studies.suite.methods}
  train_auto_parts:
    <<: *train
    matrix:
      benchmark: ${studies.auto_parts.benchmarks}
      method: ${studies.auto_parts.methods}
  train_own:
    <<: *train
    matrix:
      benchmark: ${studies.own.benchmarks}
      method: ${studies.own.methods}
  train_end_to_end:
    <<: *train
    matrix:
      benchmark: ${studies.end_to_end.benchmarks}
      method: ${studies.end_to_end.methods}
    cmd: python stages/train_end_to_end.py ${item.benchmark} ${item.method}
  train_full_training:
    <<: *train
    matrix:
      benchmark: ${studies.full_training.benchmarks}
      method: ${studies.full_training.methods}
    cmd: python stages/train_end_to_end.py ${item.benchmark} ${item.method}

  evaluate:
    foreach: ${benchmarks}
    do:
      cmd: python stages/evaluate.py ${key}
      deps:
        - data/plan/evaluate.code.json
        - metrics/plan/${key}.json
        - data/features/${key}
        - data/runs/${key}
      outs:
        - data/results/${key}/predictions.csv
        - metrics/${key}: *in_git
      metrics:
        - metrics/means/${key}: *in_git
      plots:
        - data/results/${key}/losses.csv: {x: step, y: loss, template: stages/losses.vl.json}

  # Two stages per analysis. The run cache can restore the first, because all its outputs are in
  # DVC's cache. The second copies the result to the files that git tracks.
  compute_adaptability: &compute
    matrix: &adaptability
      kind: [adaptability]
      benchmark: ${analyses.adaptability.benchmarks}
    cmd: python stages/analyse.py ${item.kind} ${item.benchmark}
    deps:
      - data/plan/analyses/${item.benchmark}/${item.kind}.json
      - data/plan/analyses/${item.benchmark}/${item.kind}.code.json
      - data/features/${item.benchmark}
      - data/runs/${item.benchmark}/ids.json
    outs:
      - data/analyses/${item.benchmark}/${item.kind}.json
      - data/analyses/${item.benchmark}/${item.kind}.means
  analyse_adaptability: &analyse
    matrix: *adaptability
    cmd: python stages/record_analysis.py ${item.kind} ${item.benchmark}
    deps:
      - data/plan/record_analysis.code.json
      - data/analyses/${item.benchmark}/${item.kind}.json
      - data/analyses/${item.benchmark}/${item.kind}.means
    outs:
      - data/results/${item.benchmark}/${item.kind}.json
    metrics:
      - metrics/analyses/${item.benchmark}/${item.kind}.json: *in_git
      - metrics/means/${item.benchmark}.${item.kind}: *in_git
  compute_a_distance:
    <<: *compute
    matrix: &a_distance
      kind: [a_distance]
      benchmark: ${analyses.a_distance.benchmarks}
  analyse_a_distance: {<<: *analyse, matrix: *a_distance}
  compute_boundaries:
    <<: *compute
    matrix: &boundaries
      kind: [boundaries]
      benchmark: ${analyses.boundaries.benchmarks}
  analyse_boundaries: {<<: *analyse, matrix: *boundaries}
  compute_acda_ablation:
    <<: *compute
    matrix: &acda_ablation
      kind: [acda_ablation]
      benchmark: ${analyses.acda_ablation.benchmarks}
  analyse_acda_ablation: {<<: *analyse, matrix: *acda_ablation}
  compute_acda_thresholds:
    <<: *compute
    matrix: &acda_thresholds
      kind: [acda_thresholds]
      benchmark: ${analyses.acda_thresholds.benchmarks}
  analyse_acda_thresholds: {<<: *analyse, matrix: *acda_thresholds}
  compute_neighbours:
    <<: *compute
    matrix: &neighbours
      kind: [neighbours]
      benchmark: ${analyses.neighbours.benchmarks}
  analyse_neighbours: {<<: *analyse, matrix: *neighbours}
  compute_embedding:
    <<: *compute
    matrix: &embedding
      kind: [embedding]
      benchmark: ${analyses.embedding.benchmarks}
  analyse_embedding: {<<: *analyse, matrix: *embedding}
  compute_label_budget:
    <<: *compute
    matrix: &label_budget
      kind: [label_budget]
      benchmark: ${analyses.label_budget.benchmarks}
  analyse_label_budget: {<<: *analyse, matrix: *label_budget}
  compute_calibration:
    <<: *compute
    matrix: &calibration
      kind: [calibration]
      benchmark: ${analyses.calibration.benchmarks}
  analyse_calibration: {<<: *analyse, matrix: *calibration}
  compute_selection:
    <<: *compute
    matrix: &selection
      kind: [selection]
      benchmark: ${analyses.selection.benchmarks}
  analyse_selection: {<<: *analyse, matrix: *selection}

  report:
    foreach: ${benchmarks}
    do:
      cmd: python stages/report.py ${key}
      deps:
        - data/plan/report.code.json
        - metrics/plan/${key}.json
        - metrics/${key}
        - data/results/${key}
        - data/raw/${item.dataset}
        - data/published
      outs:
        - reports/${key}: *in_git
        - reports/${key}.html

  summary:
    desc: Join the benchmarks into the papers' tables and the page on their claims
    cmd: python stages/summary.py
    deps: [data/plan/summary.code.json, metrics, data/published]
    outs:
      - reports/summary: *in_git
      - reports/summary.html
