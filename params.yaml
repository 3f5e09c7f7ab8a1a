# Every choice that can change a result. `dvc repro` checks this file first, and a misspelt name
# is an error. docs/parameters.md explains each section. Use no YAML anchors here: `dvc exp run -S`
# would write through them.

seeds: [0, 1, 2] # Deterministic methods run once.
precision: auto # bfloat16 where the hardware has it; or float32, or bfloat16.

# A data set is fetched only while a study lists one of its benchmarks.
datasets:
  moons: {rows: 1000, rotation: 30, noise: 0.1}
  digits: {}
  office31: {}
  office_caltech: {}
  office_caltech_surf: {}
  office_caltech_inception: {}
  amazon: {}
  amazon_all_labels: {}
  imageclef: {}
  imageclef_features: {}
  office_home: {}
  visda: {}
  # The suite of real shifts. Each domain is a seeded sample of at most 2,000 rows.
  heart: {}
  wine: {}
  mushrooms: {}
  adult: {}
  electricity: {}
  gas: {}
  music: {}
  msrc_voc: {}
  mnist_usps: {}
  pacs: {}
  reviews: {}
  sentences: {}

# Your data, such as {shop: {domains: {studio: photos/studio, phone: photos/phone}}}. Give it a
# benchmark below, and list that in the `own` study.
own_datasets: {}
own_lists: {} # The same, where a list or a table names the images.

# A benchmark is a data set and a feature recipe. It may have its own `tasks` (A+D-W has two
# sources), `classes`, `seeds` and `settings` (by method name, or for `all`).
benchmarks:
  moons:
    title: Rotated moons
    dataset: moons
    features: {recipe: table}
  digits:
    title: Printed and handwritten digits
    dataset: digits
    features: {recipe: frozen, backbone: pixels, size: 8}
  office31:
    title: Office-31, frozen ResNet-50
    dataset: office31
    features: {recipe: frozen, backbone: resnet50.tv_in1k}
    settings:
      tat: {components: null} # The paper's main result. Principal components cost about a point.
      gfk: {dimensions: 64} # The papers' 20 dimensions suit SURF, but not 31 classes.
      gsm: {dimensions: 64}
      meda: {dimensions: 64}
      ssd: {dimensions: 64}
  office31_dinov2:
    title: Office-31, frozen DINOv2-B
    dataset: office31
    features: {recipe: frozen, backbone: vit_base_patch14_dinov2.lvd142m}
    seeds: [0]
  office31_best:
    title: Office-31, frozen DINOv2-B and ConvNeXt-T joined
    dataset: office31
    features:
      recipe: frozen
      backbone: [vit_base_patch14_dinov2.lvd142m, convnext_tiny.in12k_ft_in1k]
    seeds: [0]
  office31_logits:
    title: Office-31, frozen ResNet-50's class scores
    dataset: office31
    features: {recipe: logits, backbone: resnet50.tv_in1k}
    seeds: [0]
  office31_finetuned:
    title: Office-31, ResNet-50 fine-tuned on the source
    dataset: office31
    features: {recipe: finetuned, backbone: resnet50.tv_in1k}
  office_caltech:
    title: Office+Caltech, frozen ResNet-50
    dataset: office_caltech
    features: {recipe: frozen, backbone: resnet50.tv_in1k}
    settings:
      gfk: {dimensions: 64}
      gsm: {dimensions: 64}
      meda: {dimensions: 64}
      ssd: {dimensions: 64}
  office_caltech_finetuned:
    title: Office+Caltech, ResNet-50 fine-tuned on the source
    dataset: office_caltech
    features: {recipe: finetuned, backbone: resnet50.tv_in1k}
  office_caltech_surf:
    title: Office+Caltech, SURF
    dataset: office_caltech_surf
    features: {recipe: histograms}
  office_caltech_inception:
    title: Office+Caltech, the ACDA author's Inception-ResNet-v2 outputs
    dataset: office_caltech_inception
    features: {recipe: table}
  amazon:
    title: Amazon reviews, word counts
    dataset: amazon
    features: {recipe: table}
    settings:
      tat: # Classes lie closer together than in images, so steps are shorter.
        {steps: 400, learning_rate: 1.0e-4, domain_step: 0.3, class_step: 0.02, consistency: 1, entropy: 1}
      acda: {steps: 400}
  amazon_msda:
    title: Amazon reviews, mSDA
    note: mSDA was fitted without labels on all reviews, test rows included, as its authors did.
    dataset: amazon
    features: {recipe: msda, layers: 5, noise: 0.7}
    settings:
      all: {steps: 150}
      tat:
        {steps: 150, learning_rate: 1.0e-4, domain_step: 0.3, class_step: 0.02, consistency: 1, entropy: 0.1}
      svm: {cost: 0.1} # Chosen on B-K. Validation on the source regularises too little here.
  amazon_all_labels:
    title: Amazon reviews, word counts, all source labels
    note: As in TAT's script, a source has 5,586 to 7,945 labels, and the whole target is scored.
    dataset: amazon_all_labels
    features: {recipe: table}
    settings:
      tat:
        {components: 1024, steps: 300, learning_rate: 3.0e-4, domain_step: 0.3, class_step: 0.02, consistency: 1, entropy: 1}
  amazon_all_labels_msda:
    title: Amazon reviews, mSDA, all source labels
    note: As in TAT's script, a source has 5,586 to 7,945 labels, and the whole target is scored.
    dataset: amazon_all_labels
    features: {recipe: msda, layers: 5, noise: 0.7}
    settings:
      all: {steps: 400, width: 64}
      tat:
        {steps: 1000, learning_rate: 3.0e-4, domain_step: 0.3, class_step: 0.02, consistency: 1, entropy: 1}
  imageclef:
    title: ImageCLEF-DA, frozen ResNet-50
    dataset: imageclef
    features: {recipe: frozen, backbone: resnet50.tv_in1k}
  imageclef_features:
    title: ImageCLEF-DA, a third party's frozen ResNet-50 features
    note: These files have not been tried.
    dataset: imageclef_features
    features: {recipe: table}
  office_home:
    title: Office-Home, frozen ResNet-50
    dataset: office_home
    features: {recipe: frozen, backbone: resnet50.tv_in1k}
    settings:
      tat: {components: null} # As on Office-31.
      gfk: {dimensions: 64}
      gsm: {dimensions: 64}
      meda: {dimensions: 64}
      ssd: {dimensions: 64}
  office_home_finetuned:
    title: Office-Home, ResNet-50 fine-tuned on the source
    dataset: office_home
    features: {recipe: finetuned, backbone: resnet50.tv_in1k}
    seeds: [0]
  office31_clip:
    title: Office-31, frozen CLIP ViT-B/32
    note: The backbone's pretraining may have included these images.
    dataset: office31
    features: {recipe: frozen, backbone: laion/CLIP-ViT-B-32-laion2B-s34B-b79K, crop: false}
    seeds: [0]
  office_home_clip:
    title: Office-Home, frozen CLIP ViT-B/32
    note: The backbone's pretraining may have included these images.
    dataset: office_home
    features: {recipe: frozen, backbone: laion/CLIP-ViT-B-32-laion2B-s34B-b79K, crop: false}
    seeds: [0]
  pacs_clip:
    title: PACS, frozen CLIP ViT-B/32
    note: The backbone's pretraining may have included these images.
    dataset: pacs
    features: {recipe: frozen, backbone: laion/CLIP-ViT-B-32-laion2B-s34B-b79K, crop: false}
    seeds: [0]
  office31_partial:
    title: Office-31, partial, frozen ResNet-50
    dataset: office31
    features: {recipe: frozen, backbone: resnet50.tv_in1k}
    seeds: [0]
    classes:
      target:
        [back_pack, bike, bike_helmet, bookcase, bottle, calculator, desk_chair, desk_lamp,
         desktop_computer, file_cabinet]
  office31_open:
    title: Office-31, open set, frozen ResNet-50
    dataset: office31
    features: {recipe: frozen, backbone: resnet50.tv_in1k}
    seeds: [0]
    classes:
      source:
        [back_pack, bike, bike_helmet, bookcase, bottle, calculator, desk_chair, desk_lamp,
         desktop_computer, file_cabinet]
  office31_universal:
    title: Office-31, universal, frozen ResNet-50
    dataset: office31
    features: {recipe: frozen, backbone: resnet50.tv_in1k}
    seeds: [0]
    classes:
      source:
        [back_pack, bike, bike_helmet, bookcase, bottle, calculator, desk_chair, desk_lamp,
         desktop_computer, file_cabinet, headphones, keyboard, laptop_computer, letter_tray,
         mobile_phone, monitor, mouse, mug, paper_notebook, pen]
      target:
        [back_pack, bike, bike_helmet, bookcase, bottle, calculator, desk_chair, desk_lamp,
         desktop_computer, file_cabinet, phone, printer, projector, punchers, ring_binder, ruler,
         scissors, speaker, stapler, tape_dispenser, trash_can]
  visda:
    title: VisDA-2017, frozen ResNet-50
    dataset: visda
    features: {recipe: frozen, backbone: resnet50.tv_in1k}
  office31_end_to_end:
    title: Office-31, ResNet-50 with its last block trained
    dataset: office31
    features: {recipe: end_to_end, backbone: resnet50.tv_in1k}
    tasks: [D-W] # With a GPU, list all tasks, add `trained_blocks: all`, and raise the steps.
    settings:
      all: {steps: 100, batch_size: 16}
  office31_full_training:
    title: Office-31, ResNet-50 trained whole by the reference recipe
    dataset: office31
    features: {recipe: end_to_end, backbone: resnet50.tv_in1k, reference: true}
    settings:
      all: {batch_size: 32, steps: 10000, weight_decay: 5.0e-4}
      source_only: {steps: 2500, learning_rate: 0.001}
      dann: {steps: 20000, learning_rate: 0.01, weight_decay: 1.0e-3, weight: 1}
      cdan: {steps: 20000, learning_rate: 0.01, weight_decay: 1.0e-3, weight: 1}
      dan: {learning_rate: 0.003}
      jan: {learning_rate: 0.003}
      mcc: {learning_rate: 0.005, weight_decay: 1.0e-3, width: 1024}
      adda: {steps: 23000, learning_rate: 0.001, weight_decay: 1.0e-3, weight: 1}
      mcd: {learning_rate: 0.001}
  office31_reduced_training:
    title: Office-31, ResNet-18 trained whole by the reference recipe, at 64 pixels
    dataset: office31
    features: {recipe: end_to_end, backbone: resnet18.tv_in1k, size: 64, reference: true}
    tasks: [A-W, D-A]
    settings:
      all: {batch_size: 16, steps: 400, learning_rate: 0.01, weight_decay: 1.0e-3}
      dann: {weight: 1}
  office31_adversarial:
    title: Office-31, ResNet-50 with its last block trained, at 160 pixels
    note: The bottleneck has 32 units, as a wider one keeps the domains apart whatever the loss.
    dataset: office31
    features: {recipe: end_to_end, backbone: resnet50.tv_in1k, size: 160}
    settings:
      tat: {components: null} # The analyses compare its weights with those of the other methods.
      source_only: {steps: 100, batch_size: 16, width: 32}
      dann: {steps: 100, batch_size: 16, width: 32, weight: 1, discriminator_steps: 10}
      mcd: {steps: 50, batch_size: 16, width: 32}
  heart: {title: Heart disease in four hospitals, dataset: heart, features: {recipe: table}}
  wine: {title: Red and white wine, dataset: wine, features: {recipe: table}}
  mushrooms: {title: Mushrooms by stalk shape, dataset: mushrooms, features: {recipe: table}}
  adult: {title: Income of women and men, dataset: adult, features: {recipe: table}}
  electricity: {title: Electricity prices over time, dataset: electricity, features: {recipe: table}}
  gas: {title: Gas sensors as they age, dataset: gas, features: {recipe: table}}
  music: {title: Music genres under noise, dataset: music, features: {recipe: table}}
  msrc_voc: {title: MSRC and VOC 2007, dataset: msrc_voc, features: {recipe: table}}
  mnist_usps: {title: MNIST and USPS, dataset: mnist_usps, features: {recipe: table}}
  pacs:
    title: PACS, frozen ResNet-50
    dataset: pacs
    features: {recipe: frozen, backbone: resnet50.tv_in1k}
  reviews:
    title: Amazon reviews, raw text
    note: The encoder's pretraining may have included such reviews.
    dataset: reviews
    features: {recipe: text}
  sentences:
    title: Review sentences, raw text
    note: The encoder's pretraining may have included such reviews.
    dataset: sentences
    features: {recipe: text}

# Settings by method. One that is not named keeps its default, which its file in
# src/transferable/methods shows. An entry with `variant_of` is a new row in the tables.
methods:
  tat:
    note: our recipe
    components: 256 # Of wide features, as for every network. null trains on all columns.
    inner_steps: 3 # K
    step_rule: relative # Or the paper's `literal` or `per_example`, or `released`, its script's.
    domain_step: 1.0 # The total step against the discriminator, in mean row norms.
    class_step: 0.05 # The same, against the classifier.
    consistency: 4.0
    entropy: 0.3
  acda:
    note: our recipe
    threshold: 0.9999
  cdan_rm: {variant_of: cdan, title: CDAN-RM, randomised: true}
  cdan_e: {variant_of: cdan, title: CDAN+E, entropy_weighted: true}
  tat_no_classifier_step: {variant_of: tat, title: TAT (w/o c), class_step: 0}
  tat_no_discriminator_step: {variant_of: tat, title: TAT (w/o d), domain_step: 0}
  tat_no_entropy: {variant_of: tat, title: TAT (no entropy), entropy: 0}
  tat_entropy_only: {variant_of: tat, title: TAT (entropy only), inner_steps: 0}
  tat_no_examples: {variant_of: tat_entropy_only, title: TAT (no examples), entropy: 0}
  tat_literal:
    variant_of: tat_no_entropy
    title: TAT (as printed)
    note: the gradient of the batch's mean loss
    step_rule: literal
    classifier_norm: none
    scaling: none
    components: null # All columns.
    learning_rate: 1.0e-4
    weight_decay: 0
    consistency: 1
    inner_steps: 10
    domain_step: 5 # beta
    class_step: 5
    pull: 0.03125 # gamma = 1 on the mean squared distance of a batch of 64
  tat_literal_per_example:
    variant_of: tat_literal
    title: TAT (as printed, per example)
    note: the gradient of each example's own loss
    step_rule: per_example
    pull: 1 # gamma
  tat_literal_no_examples: # The control of both.
    {variant_of: tat_literal, title: "TAT (as printed, no examples)", inner_steps: 0}
  tat_released:
    variant_of: tat
    title: TAT (released script)
    note: the script's step rule and losses, on our networks
    step_rule: released
    classifier_norm: both
    entropy: 0.1
    consistency: 1
    scaling: none
    components: null
    inner_steps: 20
    domain_step: 2
    class_step: 3
    pull: 0.4
  acda_literal:
    variant_of: acda
    title: ACDA (as printed)
    components: null
    dropout: 0.5
    class_fraction: null # The threshold alone selects rows.
    start: network
    balance: false
    mu: null # Estimated in each round.
    graph_weight: 10 # rho
    graph_neighbours: 10 # As in MEDA.
    graph_odds: 0
  artl_same_graph: {variant_of: artl, title: ARTL (ACDA's graph), neighbours: 5}
  zero_shot: {variant_of: nearest, title: Zero-shot, note: the nearest class name, from_class_names: true}
  auto_class_names: {variant_of: auto, title: Auto from class names, from_class_names: true}
  auto_no_logistic: {variant_of: auto, title: Auto without logistic regression, without: [logistic]}
  auto_no_source_only: {variant_of: auto, title: Auto without source only, without: [source only]}
  auto_no_linear: {variant_of: auto, title: Auto without the linear model, without: [linear]}
  auto_no_alignment: {variant_of: auto, title: Auto without the alignment, without: [alignment]}
  auto_no_rank_alignment: {variant_of: auto, title: Auto without the rank alignment, without: [rank alignment]}
  auto_no_trees: {variant_of: auto, title: Auto without trees, without: [trees]}
  auto_no_class_mix: {variant_of: auto, title: Auto without the class mix, without: [class mix]}
  auto_no_refinement: {variant_of: auto, title: Auto without refinement, without: [refinement]}

# A study trains each of its methods on each of its benchmarks; no pair may be in two studies.
# It may have its own `seeds` and `settings`. A new study also needs a stage in dvc.yaml.
studies:
  demo:
    benchmarks: [moons, digits]
    methods: [source_only, tat, acda, dann, mcd, meda, auto]
  office31:
    benchmarks: [office31]
    methods:
      [source_only, tat, acda, auto, nearest, svm, coral, gfk, gsm, tjm, jgsa, artl, meda, mda, ssd,
       spl, ddc, dan, deep_coral, rtn, jan, mdda, dann, adda, vada, gta, mcd, cdan, cdan_rm, cdan_e,
       tada, symnets, can, shot, mcc, mdd, afn, bsp, bnm, deepjdot, target_supervised]
  ablation:
    benchmarks: [office31]
    methods:
      [tat_no_classifier_step, tat_no_discriminator_step, tat_no_entropy, tat_entropy_only,
       tat_no_examples, tat_literal, tat_literal_per_example, tat_literal_no_examples, tat_released,
       acda_literal, artl_same_graph]
  office_caltech:
    benchmarks: [office_caltech]
    methods:
      [source_only, tat, acda, auto, gfk, gsm, tjm, jgsa, artl, meda, dan, ddc, deep_coral, rtn, mdda]
  office_home:
    benchmarks: [office_home]
    methods:
      [source_only, tat, acda, gfk, gsm, tjm, jgsa, artl, meda, mda, dan, dann, jan, cdan, cdan_rm,
       tada, symnets]
  office_home_one_seed: # No paper's claim rests on these.
    benchmarks: [office_home]
    methods: [auto, mdd, afn, bsp, bnm, deepjdot, target_supervised]
    seeds: [0]
  features:
    benchmarks:
      [office31_dinov2, office31_best, office31_logits, office31_finetuned, office_caltech_finetuned,
       office_home_finetuned]
    methods: [source_only, tat, acda, auto]
  clip:
    benchmarks: [office31_clip, office_home_clip, pacs_clip]
    methods: [source_only, auto, zero_shot, auto_class_names]
  category_shift:
    benchmarks: [office31_partial, office31_open, office31_universal]
    methods: [source_only, auto]
  surf:
    benchmarks: [office_caltech_surf, office_caltech_inception]
    methods: [nearest, svm, coral, gfk, gsm, tjm, jgsa, artl, meda, mda, ssd, spl]
  amazon:
    benchmarks: [amazon]
    methods: [source_only, tat, svm, dann, msda, tda]
  amazon_msda:
    benchmarks: [amazon_msda]
    methods: [source_only, tat, svm, dann]
  amazon_one_seed: # These are slow on wide rows, and no paper's claim rests on them.
    benchmarks: [amazon, amazon_msda]
    methods: [acda, auto]
    seeds: [0]
  amazon_all_labels:
    benchmarks: [amazon_all_labels, amazon_all_labels_msda]
    methods: [source_only, tat]
  end_to_end:
    benchmarks: [office31_end_to_end, office31_reduced_training, office31_adversarial]
    methods: [source_only, dann] # Any method that takes images, such as mcd, cdan or tada.
    seeds: [0]
  suite:
    benchmarks:
      [heart, wine, mushrooms, adult, electricity, gas, music, msrc_voc, mnist_usps, pacs, reviews,
       sentences]
    methods: [source_only, tat, acda, mda, auto, forest, linear_ot]
    seeds: [0] # The mean over nearly a hundred tasks has little variance between seeds.
  auto_parts:
    benchmarks: [heart, wine, mushrooms, adult, electricity, gas, music, msrc_voc, mnist_usps, pacs]
    methods:
      [auto_no_source_only, auto_no_logistic, auto_no_linear, auto_no_alignment,
       auto_no_rank_alignment, auto_no_trees, auto_no_class_mix, auto_no_refinement]
    seeds: [0]
  own:
    benchmarks: []
    methods: [source_only, tat, acda, auto]

  # Off until you list the benchmark. docs/datasets.md has their sources and terms of use.
  imageclef:
    benchmarks: [] # [imageclef], or the untried [imageclef_features]
    methods: [source_only, tat, acda, auto, dan, dann, cdan]
  full_training: # It needs a GPU.
    benchmarks: [] # [office31_full_training]
    methods: [source_only, dann, cdan, dan, jan, mcc, adda, mcd]
  visda:
    benchmarks: [] # [visda]
    methods: [source_only, tat, acda, auto, dann, mcd, gta, cdan]

# Each analysis runs on the benchmarks that it lists. docs/analyses.md has their other settings.
analyses:
  adaptability:
    benchmarks: [moons, digits, office31_adversarial]
  a_distance:
    benchmarks: [moons, digits, office31_adversarial]
    tasks: null # All six. TAT's table 7 has D-W and W-A.
    methods: [source_only, dann, mcd, tat]
  boundaries:
    benchmarks: [moons]
  acda_ablation:
    benchmarks: [office31]
  acda_thresholds:
    benchmarks: [office_caltech, office_home]
    tasks: [Ar-Cl, Cl-Pr, Pr-Rw, Rw-Ar] # Of Office-Home, one for each target.
  neighbours:
    benchmarks: [office31, office_caltech, office_home]
  embedding:
    benchmarks: [office31]
  label_budget:
    benchmarks:
      [heart, wine, mushrooms, adult, electricity, gas, music, msrc_voc, mnist_usps, pacs, reviews,
       sentences]
    budgets: [0, 10, 50]
  calibration:
    benchmarks:
      [heart, wine, mushrooms, adult, electricity, gas, music, msrc_voc, mnist_usps, pacs, reviews,
       sentences, office31, office_home]
  selection:
    benchmarks: [digits, office31]
    tasks: [P-H, A-W]
    methods: [tat, acda, dann]
    trials: 6
    spaces:
      tat: {domain_step: [0.3, 1.0, 3.0], class_step: [0.05, 0.5]}
      acda: {graph_weight: [0.1, 1, 10], mmd_weight: [1, 10]}
      dann: {weight: [0.05, 0.2, 1.0], learning_rate: [3.0e-4, 1.0e-3]}

# The tables in reports/summary that combine several benchmarks.
summary:
  headline:
    methods: [source_only, tat, acda, auto]
    benchmarks:
      [office31, office31_finetuned, office31_dinov2, office31_best, office_home,
       office_home_finetuned, office_home_clip, office_caltech, office_caltech_finetuned, amazon,
       amazon_all_labels, amazon_msda, amazon_all_labels_msda, imageclef, visda, digits, moons]
  suites:
    real_shifts:
      title: The suite of real shifts
      methods: [source_only, tat, acda, mda, auto, forest, linear_ot]
      groups:
        Tables: [heart, wine, mushrooms, adult, electricity]
        Signals: [gas, music, msrc_voc]
        Images: [mnist_usps, pacs]
        Text: [reviews, sentences]
    auto_parts:
      title: Auto with one part left out
      methods:
        [auto, auto_no_source_only, auto_no_logistic, auto_no_linear, auto_no_alignment,
         auto_no_rank_alignment, auto_no_trees, auto_no_class_mix, auto_no_refinement]
      groups:
        All: [heart, wine, mushrooms, adult, electricity, gas, music, msrc_voc, mnist_usps, pacs]
