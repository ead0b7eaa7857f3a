# ONNX Runtime, which batchd loads at run time: see docs/onnx.md.
ONNX_VERSION ?= 1.26.0
ONNX_DIR := build/onnx

.PHONY: onnx install-onnx
onnx: ## Get ONNX Runtime into build/onnx; with ONNX_GPU=1, its CUDA provider too
	PYTHON="$(PYTHON)" internal/models/onnx/library.sh $(ONNX_DIR) $(ONNX_VERSION) $(if $(filter-out 0,$(ONNX_GPU)),gpu,cpu)

install: $(if $(wildcard $(ONNX_DIR)/lib*),install-onnx)
install-onnx:
	install -d "$(PREFIX)/lib/batchd"
	install -m 644 $(ONNX_DIR)/lib* "$(PREFIX)/lib/batchd/"
