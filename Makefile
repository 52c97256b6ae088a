PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
SAMPLES := sample_images
SITE := --lat 52.43 --lon 16.89 --tz Europe/Warsaw
# The baselines and real frames that benchmarks and some tests read. They are not in this repository.
SHARED ?= ../shared
MOSAICS ?= demo/mosaics
# What check-install tries: any of wheel, git, train, films, gpu and cluster. Default: all.
INSTALLS ?=

SHELL := bash
.SHELLFLAGS := -e -o pipefail -c
.PHONY: check-install install demo test bench bench-sizes accuracy generated

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[train,films,cluster,dev]'
	touch $@

demo: install
	mkdir -p demo
	@echo; echo "A lime tree: good frames, a flowering classifier, dates and a forecast"
	$(BIN)/phenocli sunfilter $(SAMPLES)/dump $(SITE) \
	  | $(BIN)/phenocli score-exposure - --out demo/good.csv
	$(BIN)/phenocli train demo/good.csv --periods $(SAMPLES)/field-notes.csv \
	  --otherwise not_flowering --roi $(SAMPLES)/ROI/crown.png --out demo/lime
	$(BIN)/phenocli export-onnx demo/lime --out demo/lime.onnx
	$(BIN)/phenocli sunfilter $(SAMPLES)/tonight $(SITE) \
	  | $(BIN)/phenocli score-exposure - \
	  | $(BIN)/phenocli predict - --model demo/lime.onnx --out demo/tonight.csv
	$(BIN)/phenocli greenness demo/good.csv --roi $(SAMPLES)/crown.json --days 3 \
	  | $(BIN)/phenocli dates - --plot demo/season.png --out demo/dates.csv
	$(BIN)/phenocli forecast --weather $(SAMPLES)/weather.csv --lat 52.43 \
	  --observations demo/dates.csv $(SAMPLES)/dates.csv \
	  --plot demo/forecast.png --out demo/forecast.csv
	@echo; echo "Two trees in a park, whose camera was knocked on 16 May: regions and flower cover"
	$(BIN)/phenocli regions $(SAMPLES)/park --count 3 --out demo/plants.json
	$(BIN)/phenocli greenness $(SAMPLES)/park $(SITE) --roi $(SAMPLES)/park.json --days 3 \
	  | $(BIN)/phenocli dates - --plot demo/trees.png --out demo/trees.csv
	$(BIN)/phenocli train $(SAMPLES)/park-points.csv --out demo/blossom
	$(BIN)/phenocli export-onnx demo/blossom --out demo/blossom.onnx
	$(BIN)/phenocli predict $(SAMPLES)/park --model demo/blossom.onnx --roi hawthorn=$(SAMPLES)/park.json \
	  | $(BIN)/phenocli dates - --plot demo/flowering.png --out demo/flowering.csv
	@echo; echo "The nightly run, on both cameras"
	@# Status 3 is a finding: the sample cameras stopped sending long ago.
	$(BIN)/phenocli run $(SAMPLES)/phenocli.yaml || [ $$? = 3 ]
	@echo
	@echo "The results are in demo/:"
	@echo "  good.csv             the lime's frames, with sun and exposure"
	@echo "  lime/report.html     the classifier's held-out scores"
	@echo "  tonight.csv          the phase of each new frame"
	@echo "  dates.csv            the lime's green-up and senescence, drawn in season.png"
	@echo "  forecast.csv         dates from the weather, drawn in forecast.png"
	@echo "  plants-preview.png   the park's trees and lawn, as regions found them by itself"
	@echo "  trees.csv            each tree's dates, followed through the knock, drawn in trees.png"
	@echo "  blossom/report.html  the pixels that the cover model counts as blossom"
	@echo "  flowering.csv        the hawthorn's flowering, with its cover drawn in flowering.png"
	@echo "  results/index.html   the morning report; its park page shows the view before and after the knock"

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

check-install: install
	$(BIN)/python scripts/check_install.py $(INSTALLS)

bench: install
	for name in speed scale predict_speed cover_speed train_speed nightly_speed views_speed dates_speed forecast_speed; do \
	  $(BIN)/python benchmarks/$$name.py $(SHARED); done
	$(BIN)/python benchmarks/survey_speed.py $(SHARED) $(MOSAICS) mobilenet_v3_large 12
	$(BIN)/python benchmarks/survey_speed.py $(SHARED) $(MOSAICS) dinov2_vit_s_14 3
	$(BIN)/python benchmarks/survey_scale.py selection
	$(BIN)/python benchmarks/phenoformer_step.py

bench-sizes: install
	for size in small large; do $(BIN)/python benchmarks/sizes.py $(SHARED) --size $$size; done

accuracy: install
	for name in accuracy exposure_accuracy classifier_accuracy int8_answers explain_patches label_picks \
	  cover_accuracy dates_accuracy views_accuracy health_accuracy weather_accuracy; do $(BIN)/python benchmarks/$$name.py $(SHARED); done
	for part in orchards phenoflex auto intervals spring autumn; do \
	  $(BIN)/python benchmarks/forecast_accuracy.py $(SHARED) $$part; done

generated: install
	$(BIN)/python scripts/write_completions.py completions
	$(BIN)/python scripts/write_reference.py > docs/reference.md
