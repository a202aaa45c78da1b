# The reading order. A test checks that every notebook is here once.
website:
  sidebar:
    contents:
      - section: Start here
        contents:
          - index.ipynb
          - guides/own_data.ipynb
      - section: Guides
        contents:
          - guides/torch.ipynb
          - guides/fastai.ipynb
          - guides/patchmix.ipynb
          - guides/trainers.ipynb
          - guides/audit.ipynb
          - guides/reproduce.ipynb
          - guides/cluster.ipynb
          - guides/extend.ipynb
          - guides/colab.ipynb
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
          - analysis/pretrained.ipynb
          - analysis/spectra.ipynb
          - analysis/figure1.ipynb
          - analysis/compression.ipynb
      - section: Regularizers
        contents:
          - methods/cards.ipynb
          - regularizers/quantile.ipynb
          - regularizers/playground.ipynb
          - regularizers/penalty.ipynb
          - regularizers/decay.ipynb
          - regularizers/patchmix.ipynb
          - methods/baselines.ipynb
          - methods/callbacks.ipynb
          - methods/patchmix.ipynb
          - bench/results.ipynb
      - section: Reproductions
        contents:
          - papers/scoreboard.ipynb
          - papers/studies.ipynb
          - experiments/stats.ipynb
          - departures.ipynb
          - papers/mnist.ipynb
          - papers/iris.ipynb
          - papers/cifar.ipynb
          - papers/cifar10.ipynb
          - papers/cifar100.ipynb
          - papers/weight_decay.ipynb
          - papers/imagenet.ipynb
          - papers/speech.ipynb
          - papers/patchmix.ipynb
          - papers/mechanism.ipynb
          - papers/cause.ipynb
          - papers/rate.ipynb
          - papers/strong_baseline.ipynb
          - papers/patchmix_true_size.ipynb
          - papers/generalization.ipynb
          - papers/recipe_search.ipynb
          - papers/best_recipe.ipynb
      - section: Reference
        contents:
          - reference.ipynb
          - credits.ipynb
          - section: Experiments
            contents:
              - experiments/compare.ipynb
              - experiments/study.ipynb
              - experiments/narrow.ipynb
              - experiments/prepare.ipynb
              - experiments/runner.ipynb
              - experiments/parallel.ipynb
              - experiments/execute.ipynb
              - experiments/records.ipynb
              - experiments/summary.ipynb
              - experiments/result.ipynb
              - experiments/report.ipynb
          - section: Data sets
            contents:
              - datasets/load.ipynb
              - datasets/data.ipynb
              - datasets/splits.ipynb
              - datasets/batches.ipynb
              - datasets/known/images.ipynb
              - datasets/known/speech.ipynb
              - datasets/known/medical.ipynb
              - datasets/known/downloads.ipynb
              - datasets/known/catalog.ipynb
              - datasets/own/folders.ipynb
              - datasets/own/files.ipynb
              - datasets/own/images.ipynb
              - datasets/own/audio.ipynb
              - datasets/own/decoding.ipynb
              - datasets/own/tables.ipynb
              - datasets/own/table_files.ipynb
              - datasets/own/table_layout.ipynb
              - datasets/own/table_columns.ipynb
              - datasets/own/objects.ipynb
              - datasets/own/arrays.ipynb
              - datasets/new.ipynb
          - section: Models
            contents:
              - models/catalog.ipynb
              - models/small.ipynb
              - models/cnns.ipynb
              - models/vit.ipynb
              - models/swin.ipynb
              - models/pretrained.ipynb
          - section: Training
            contents:
              - methods/catalog.ipynb
              - methods/benford.ipynb
              - training/recipe.ipynb
              - training/train.ipynb
              - training/loop.ipynb
              - training/metrics.ipynb
              - training/ranks.ipynb
              - training/saved.ipynb
          - section: The fast kernel
            contents:
              - regularizers/binning.ipynb
              - regularizers/kernels.ipynb
              - regularizers/device.ipynb
              - regularizers/sweep.ipynb
          - section: Counting digits
            contents:
              - analysis/counting.ipynb
              - analysis/checkpoints.ipynb
          - section: Reading studies
            contents:
              - papers/evidence.ipynb
              - papers/pages.ipynb
              - papers/judging.ipynb
              - papers/claims.ipynb
          - section: Benchmarks
            contents:
              - bench/timing.ipynb
              - bench/kernel.ipynb
              - bench/steps.ipynb
              - bench/patchmix.ipynb
              - bench/digits.ipynb
              - bench/audit.ipynb
              - bench/loop.ipynb
              - bench/files.ipynb
              - bench/tables.ipynb
              - bench/startup.ipynb
          - section: Commands
            contents:
              - cli.ipynb
              - commands/studies.ipynb
              - commands/models.ipynb
              - commands/audit.ipynb
              - commands/spectrum.ipynb
              - commands/fetch.ipynb
              - commands/bench.ipynb
              - commands/options.ipynb
              - commands/output.ipynb
          - section: Foundations
            contents:
              - api.ipynb
              - core/errors.ipynb
              - core/parts.ipynb
              - core/io.ipynb
              - core/own_code.ipynb
              - core/style.ipynb
