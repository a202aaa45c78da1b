# The reading order. A test checks that every notebook is here once.
website:
  sidebar:
    contents:
      - section: Start here
        contents:
          - index.ipynb
          - papers/scoreboard.ipynb
          - papers/report.ipynb
          - guides/own_data.ipynb
          - methods/cards.ipynb
      - reference.ipynb
      - cli/main.ipynb
      - section: Guides
        contents:
          - guides/torch.ipynb
          - guides/fastai.ipynb
          - guides/patchmix.ipynb
          - guides/trainers.ipynb
          - guides/audit.ipynb
          - guides/reproduce.ipynb
          - guides/cluster.ipynb
          - guides/own_idea.ipynb
          - guides/contributing.ipynb
      - section: Theory
        contents:
          - theory/laws.ipynb
          - theory/origins.ipynb
          - theory/partitions.ipynb
          - theory/exponential.ipynb
          - theory/untrained.ipynb
      - section: Analysis
        contents:
          - analysis/digits.ipynb
          - analysis/conformity.ipynb
          - analysis/audit.ipynb
          - analysis/spectra.ipynb
          - experiments/spectrum.ipynb
          - analysis/figure1.ipynb
          - section: Large inputs
            contents:
              - analysis/counting.ipynb
              - analysis/checkpoints.ipynb
      - section: Regularizers
        contents:
          - regularizers/quantile.ipynb
          - regularizers/playground.ipynb
          - regularizers/penalty.ipynb
          - theory/sgd.ipynb
          - regularizers/decay.ipynb
          - regularizers/patchmix.ipynb
          - section: The fast kernel
            contents:
              - regularizers/binning.ipynb
              - regularizers/kernels.ipynb
              - regularizers/device.ipynb
              - regularizers/fused.ipynb
              - regularizers/sweep.ipynb
      - section: Reproductions
        contents:
          - papers/studies.ipynb
          - departures.ipynb
          - section: The papers' studies
            contents:
              - papers/mnist.ipynb
              - papers/iris.ipynb
              - papers/cifar.ipynb
              - papers/weight_decay.ipynb
              - papers/imagenet.ipynb
              - papers/speech.ipynb
              - papers/patchmix.ipynb
          - section: Our own studies
            contents:
              - papers/cause.ipynb
              - papers/rate.ipynb
              - papers/strong_baseline.ipynb
              - papers/generalization.ipynb
              - papers/best_recipe.ipynb
          - section: From records to verdicts
            contents:
              - papers/judging.ipynb
              - papers/evidence.ipynb
      - bench/results.ipynb
      - credits.ipynb
      - section: Internals
        contents:
          - section: Data sets
            contents:
              - datasets/data.ipynb
              - datasets/splits.ipynb
              - datasets/batches.ipynb
              - datasets/load.ipynb
              - section: Known data sets
                contents:
                  - datasets/known/catalog.ipynb
                  - datasets/known/downloads.ipynb
                  - datasets/known/images.ipynb
                  - datasets/known/medical.ipynb
                  - datasets/known/speech.ipynb
              - section: Your own data
                contents:
                  - datasets/own/folders.ipynb
                  - datasets/own/files.ipynb
                  - datasets/own/images.ipynb
                  - datasets/own/audio.ipynb
                  - datasets/own/decoding.ipynb
                  - datasets/own/tables.ipynb
                  - datasets/own/table_files.ipynb
                  - datasets/own/table_layout.ipynb
                  - datasets/own/table_columns.ipynb
                  - datasets/own/table_leaks.ipynb
                  - datasets/own/file_tables.ipynb
                  - datasets/own/objects.ipynb
                  - datasets/own/arrays.ipynb
          - section: Models
            contents:
              - models/catalog.ipynb
              - models/small.ipynb
              - models/cnns.ipynb
              - models/vit.ipynb
              - models/pretrained.ipynb
          - section: Methods
            contents:
              - methods/catalog.ipynb
              - methods/callbacks.ipynb
              - methods/benford.ipynb
              - methods/patchmix.ipynb
              - methods/baselines.ipynb
              - methods/rivals.ipynb
          - section: Training
            contents:
              - training/recipe.ipynb
              - training/metrics.ipynb
              - training/loop.ipynb
              - training/train.ipynb
              - training/own_callbacks.ipynb
              - training/isolation.ipynb
              - training/ranks.ipynb
              - training/saved.ipynb
          - section: Experiments
            contents:
              - experiments/compare.ipynb
              - experiments/defaults.ipynb
              - experiments/features.ipynb
              - experiments/study.ipynb
              - experiments/narrow.ipynb
              - experiments/prepare.ipynb
              - experiments/execute.ipynb
              - experiments/runner.ipynb
              - experiments/parallel.ipynb
              - experiments/records.ipynb
              - experiments/stats.ipynb
              - experiments/calibration.ipynb
              - experiments/summary.ipynb
              - experiments/answer.ipynb
              - experiments/result.ipynb
              - experiments/report.ipynb
          - section: Benchmarks
            contents:
              - bench/timing.ipynb
              - bench/regularizers.ipynb
              - bench/data.ipynb
          - section: Commands
            contents:
              - cli/studies.ipynb
              - cli/tools.ipynb
              - cli/options.ipynb
          - section: Foundations
            contents:
              - core/errors.ipynb
              - core/parts.ipynb
              - core/own_code.ipynb
              - core/io.ipynb
              - core/style.ipynb
              - api.ipynb
