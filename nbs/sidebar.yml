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
          - analysis/measures.ipynb
          - analysis/weights.ipynb
          - analysis/audit.ipynb
          - analysis/pretrained.ipynb
          - analysis/spectra.ipynb
          - analysis/figure1.ipynb
          - analysis/compression.ipynb
      - section: Regularizers
        contents:
          - regularizers/cards.ipynb
          - regularizers/quantile.ipynb
          - regularizers/playground.ipynb
          - regularizers/penalty.ipynb
          - regularizers/decay.ipynb
          - regularizers/patchmix.ipynb
          - regularizers/cutout.ipynb
          - regularizers/dropdim.ipynb
          - training/callbacks.ipynb
          - training/mixing.ipynb
          - training/stopping.ipynb
          - bench/results.ipynb
      - section: Reproductions
        contents:
          - papers/registry.ipynb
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
      - section: Reference
        contents:
          - reference.ipynb
          - credits.ipynb
          - section: Experiments
            contents:
              - experiments/compare.ipynb
              - experiments/fit.ipynb
              - experiments/spec.ipynb
              - experiments/defaults.ipynb
              - experiments/narrow.ipynb
              - experiments/prepare.ipynb
              - experiments/runner.ipynb
              - experiments/workers.ipynb
              - experiments/cluster.ipynb
              - experiments/progress.ipynb
              - experiments/tuning.ipynb
              - experiments/record.ipynb
              - experiments/outcomes.ipynb
              - experiments/store.ipynb
              - experiments/summary.ipynb
              - experiments/result.ipynb
              - experiments/tables.ipynb
              - experiments/plots.ipynb
              - experiments/report.ipynb
              - experiments/page.ipynb
          - section: Data sets
            contents:
              - datasets/registry.ipynb
              - datasets/data.ipynb
              - datasets/splits.ipynb
              - datasets/augment.ipynb
              - datasets/batches.ipynb
              - datasets/embedded.ipynb
              - datasets/mnist.ipynb
              - datasets/cifar.ipynb
              - datasets/imagenet.ipynb
              - datasets/speech.ipynb
              - datasets/medical.ipynb
              - datasets/copies.ipynb
              - datasets/downloads.ipynb
              - datasets/synthetic.ipynb
              - datasets/folders.ipynb
              - datasets/listing.ipynb
              - datasets/images.ipynb
              - datasets/audio.ipynb
              - datasets/decoding.ipynb
              - datasets/cache.ipynb
              - datasets/tables.ipynb
              - datasets/table_files.ipynb
              - datasets/table_layout.ipynb
              - datasets/table_cells.ipynb
              - datasets/table_roles.ipynb
              - datasets/table_features.ipynb
              - datasets/table_paths.ipynb
              - datasets/objects.ipynb
              - datasets/object_arrays.ipynb
              - datasets/object_datasets.ipynb
              - datasets/new.ipynb
          - section: Models
            contents:
              - models/registry.ipynb
              - models/choice.ipynb
              - models/mlp.ipynb
              - models/lenet.ipynb
              - models/densenet.ipynb
              - models/resnext.ipynb
              - models/mobilenet.ipynb
              - models/vit.ipynb
              - models/vit_sd.ipynb
              - models/swin.ipynb
              - models/m5.ipynb
              - models/pretrained.ipynb
              - models/checks.ipynb
          - section: Training
            contents:
              - training/registry.ipynb
              - training/setting.ipynb
              - training/benford_methods.ipynb
              - training/baselines.ipynb
              - training/recipe.ipynb
              - training/plan.ipynb
              - training/learner.ipynb
              - training/loop.ipynb
              - training/evaluate.ipynb
              - training/metrics.ipynb
              - training/resume.ipynb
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
              - analysis/grids.ipynb
              - analysis/inputs.ipynb
              - analysis/counts.ipynb
              - analysis/formats.ipynb
              - analysis/locating.ipynb
              - analysis/checkpoints.ipynb
          - section: Reading studies
            contents:
              - papers/evidence.ipynb
              - papers/pages.ipynb
          - section: Benchmarks
            contents:
              - bench/suite.ipynb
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
              - core/registry.ipynb
              - core/files.ipynb
              - core/callables.ipynb
              - core/text.ipynb
              - core/style.ipynb
