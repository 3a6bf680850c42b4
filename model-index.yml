# Written by tools/reproduce.py from docs/results.json. Figures are means over seeds.
Collections:
- Name: IPE
  README: README.md
- Name: CUE
  README: README.md
- Name: Long-tail baselines
  README: README.md
Models:
- Name: baselines_balanced_softmax
  In Collection: Long-tail baselines
  Config: configs/baselines/balanced_softmax.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
    Training Resources: NVIDIA H100 80GB HBM3
    Seeds: 1
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 100)
    Metrics:
      Top 1 Accuracy: 48.31
      Many-shot Accuracy: 60.09
      Medium-shot Accuracy: 49.74
      Few-shot Accuracy: 32.9
- Name: baselines_balpoe
  In Collection: Long-tail baselines
  Config: configs/baselines/balpoe.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
    Training Resources: CPU (1 thread, bf16), CPU (2 threads)
    Seeds: 2
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 100)
    Metrics:
      Top 1 Accuracy: 52.55
      Many-shot Accuracy: 65.33
      Medium-shot Accuracy: 54.3
      Few-shot Accuracy: 35.6
- Name: baselines_causal
  In Collection: Long-tail baselines
  Config: configs/baselines/causal.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
    Training Resources: CPU (1 thread)
    Seeds: 1
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 100)
    Metrics:
      Top 1 Accuracy: 44.08
      Many-shot Accuracy: 47.94
      Medium-shot Accuracy: 46.51
      Few-shot Accuracy: 36.73
- Name: baselines_crt
  In Collection: Long-tail baselines
  Config: configs/baselines/crt.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
- Name: baselines_lade
  In Collection: Long-tail baselines
  Config: configs/baselines/lade.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
    Training Resources: CPU (1 thread)
    Seeds: 1
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 100)
    Metrics:
      Top 1 Accuracy: 47.36
      Many-shot Accuracy: 65.17
      Medium-shot Accuracy: 49.2
      Few-shot Accuracy: 24.43
- Name: baselines_ldam_drw
  In Collection: Long-tail baselines
  Config: configs/baselines/ldam_drw.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
- Name: baselines_lsc
  In Collection: Long-tail baselines
  Config: configs/baselines/lsc.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
    Training Resources: CPU (2 threads)
    Seeds: 1
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 100)
    Metrics:
      Top 1 Accuracy: 50.31
      Many-shot Accuracy: 64.63
      Medium-shot Accuracy: 51.14
      Few-shot Accuracy: 32.63
- Name: baselines_mislas
  In Collection: Long-tail baselines
  Config: configs/baselines/mislas.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
    Training Resources: CPU (1 thread)
    Seeds: 1
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 100)
    Metrics:
      Top 1 Accuracy: 48.15
      Many-shot Accuracy: 58.49
      Medium-shot Accuracy: 50.06
      Few-shot Accuracy: 33.87
- Name: baselines_prl
  In Collection: Long-tail baselines
  Config: configs/baselines/prl.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
    Training Resources: CPU (1 thread, bf16)
    Seeds: 1
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 100)
    Metrics:
      Top 1 Accuracy: 52.25
      Many-shot Accuracy: 64.83
      Medium-shot Accuracy: 53.51
      Few-shot Accuracy: 36.1
- Name: baselines_reslt
  In Collection: Long-tail baselines
  Config: configs/baselines/reslt.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
    Training Resources: CPU (1 thread, bf16)
    Seeds: 1
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 100)
    Metrics:
      Top 1 Accuracy: 45.94
      Many-shot Accuracy: 50.63
      Medium-shot Accuracy: 52.23
      Few-shot Accuracy: 33.13
- Name: baselines_ride
  In Collection: Long-tail baselines
  Config: configs/baselines/ride.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
    Training Resources: CPU (1 thread, bf16)
    Seeds: 1
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 100)
    Metrics:
      Top 1 Accuracy: 48.6
      Many-shot Accuracy: 61.6
      Medium-shot Accuracy: 49.6
      Few-shot Accuracy: 32.2
- Name: baselines_sade
  In Collection: Long-tail baselines
  Config: configs/baselines/sade.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
    Training Resources: CPU (1 thread, bf16)
    Seeds: 1
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 100)
    Metrics:
      Top 1 Accuracy: 50.74
      Many-shot Accuracy: 54.23
      Medium-shot Accuracy: 53.14
      Few-shot Accuracy: 43.87
- Name: baselines_softmax
  In Collection: Long-tail baselines
  Config: configs/baselines/softmax.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
    Training Resources: CPU (1 thread, bf16)
    Seeds: 1
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 100)
    Metrics:
      Top 1 Accuracy: 40.65
      Many-shot Accuracy: 72.43
      Medium-shot Accuracy: 36.94
      Few-shot Accuracy: 7.9
- Name: baselines_sse_sam
  In Collection: Long-tail baselines
  Config: configs/baselines/sse_sam.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
- Name: baselines_tau_norm
  In Collection: Long-tail baselines
  Config: configs/baselines/tau_norm.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
    Training Resources: CPU (1 thread)
    Seeds: 1
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 100)
    Metrics:
      Top 1 Accuracy: 43.28
      Many-shot Accuracy: 67.89
      Medium-shot Accuracy: 42.4
      Few-shot Accuracy: 15.6
- Name: cue_resnet32_cifar100lt
  In Collection: CUE
  Config: configs/cue/resnet32_cifar100lt.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
    Training Resources: NVIDIA H100 80GB HBM3
    Seeds: 1
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 100)
    Metrics:
      Top 1 Accuracy: 47.79
      Many-shot Accuracy: 55.91
      Medium-shot Accuracy: 48.11
      Few-shot Accuracy: 37.93
- Name: ipe_ablations_class_bias
  In Collection: IPE
  Config: configs/ipe/ablations/class_bias.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
- Name: ipe_ablations_mean_loss
  In Collection: IPE
  Config: configs/ipe/ablations/mean_loss.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
- Name: ipe_ablations_no_anchors
  In Collection: IPE
  Config: configs/ipe/ablations/no_anchors.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
- Name: ipe_ablations_paper_head
  In Collection: IPE
  Config: configs/ipe/ablations/paper_head.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
- Name: ipe_ablations_prior_bias
  In Collection: IPE
  Config: configs/ipe/ablations/prior_bias.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
- Name: ipe_ablations_shared_trunk
  In Collection: IPE
  Config: configs/ipe/ablations/shared_trunk.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
- Name: ipe_ablations_unconditioned_loss
  In Collection: IPE
  Config: configs/ipe/ablations/unconditioned_loss.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
- Name: ipe_own_data
  In Collection: IPE
  Config: configs/ipe/own_data.py
  Metadata:
    Training Data: Your own images
- Name: ipe_resnet152_placeslt
  In Collection: IPE
  Config: configs/ipe/resnet152_placeslt.py
  Metadata:
    Training Data: Places-LT
- Name: ipe_resnet20_digitslt
  In Collection: IPE
  Config: configs/ipe/resnet20_digitslt.py
  Metadata:
    Training Data: Long-tailed digits
- Name: ipe_resnet32_cifar100lt
  In Collection: IPE
  Config: configs/ipe/resnet32_cifar100lt.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
    Training Resources: NVIDIA H100 80GB HBM3
    Seeds: 1
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 100)
    Metrics:
      Top 1 Accuracy: 50.65
      Many-shot Accuracy: 64.86
      Medium-shot Accuracy: 51.49
      Few-shot Accuracy: 33.1
- Name: ipe_resnet32_cifar100lt_best
  In Collection: IPE
  Config: configs/ipe/resnet32_cifar100lt_best.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
- Name: ipe_resnet32_cifar100lt_best_clip
  In Collection: IPE
  Config: configs/ipe/resnet32_cifar100lt_best_clip.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
- Name: ipe_resnet32_cifar100lt_ir10
  In Collection: IPE
  Config: configs/ipe/resnet32_cifar100lt_ir10.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 10)
- Name: ipe_resnet32_cifar100lt_ir50
  In Collection: IPE
  Config: configs/ipe/resnet32_cifar100lt_ir50.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 50)
- Name: ipe_resnet32_cifar100lt_quick
  In Collection: IPE
  Config: configs/ipe/resnet32_cifar100lt_quick.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
    Training Resources: CPU (1 thread, bf16), CPU (2 threads, bf16), NVIDIA H100 80GB
      HBM3
    Seeds: 5
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 100)
    Metrics:
      Top 1 Accuracy: 52.32
      Many-shot Accuracy: 64.75
      Medium-shot Accuracy: 53.66
      Few-shot Accuracy: 36.25
- Name: ipe_resnet32_cifar100lt_quick_cue
  In Collection: IPE
  Config: configs/ipe/resnet32_cifar100lt_quick_cue.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 100)
- Name: ipe_resnet32_cifar100lt_quick_ir10
  In Collection: IPE
  Config: configs/ipe/resnet32_cifar100lt_quick_ir10.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 10)
- Name: ipe_resnet32_cifar100lt_quick_ir50
  In Collection: IPE
  Config: configs/ipe/resnet32_cifar100lt_quick_ir50.py
  Metadata:
    Training Data: CIFAR-100-LT (IR 50)
    Training Resources: CPU (2 threads)
    Seeds: 1
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100-LT (IR 50)
    Metrics:
      Top 1 Accuracy: 55.73
      Many-shot Accuracy: 64.71
      Medium-shot Accuracy: 52.22
      Few-shot Accuracy: 43.28
- Name: ipe_resnet32_cifar100lt_quick_step
  In Collection: IPE
  Config: configs/ipe/resnet32_cifar100lt_quick_step.py
  Metadata:
    Training Data: CIFAR-100 (step, IR 100)
- Name: ipe_resnet32_cifar10lt_quick
  In Collection: IPE
  Config: configs/ipe/resnet32_cifar10lt_quick.py
  Metadata:
    Training Data: CIFAR-10-LT (IR 100)
- Name: ipe_resnet32_cifar10lt_quick_step
  In Collection: IPE
  Config: configs/ipe/resnet32_cifar10lt_quick_step.py
  Metadata:
    Training Data: CIFAR-10 (step, IR 100)
- Name: ipe_resnet50_inaturalist2018
  In Collection: IPE
  Config: configs/ipe/resnet50_inaturalist2018.py
  Metadata:
    Training Data: iNaturalist 2018
- Name: ipe_resnext50_imagenetlt
  In Collection: IPE
  Config: configs/ipe/resnext50_imagenetlt.py
  Metadata:
    Training Data: ImageNet-LT
