# The Python client's tests, on a real daemon, with the client installed in a fresh environment.
.PHONY: test-python
test-python: build
	$(PYTHON) -m venv --clear build/python
	build/python/bin/pip install --quiet --disable-pip-version-check --no-compile './python[test]'
	build/python/bin/pytest --quiet -p no:cacheprovider python/tests
