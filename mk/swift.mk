# Swift's grammar is not a Go module, so batchd loads it at run time. `make swift`
# compiles its makers' npm release to where bin/batchd and the tests look for it.
SWIFT_VERSION := 0.7.1
SWIFT_SHA256 := abd89284f1b0f1375ba5efaa9ddf99ad4b16ac91fc7751ef10c5f013cca06f8c
SWIFT_GRAMMAR := build/grammars/libtree-sitter-swift.so
SWIFT_WORK := build/grammars/swift

.PHONY: swift
swift: $(SWIFT_GRAMMAR)

$(SWIFT_GRAMMAR):
	mkdir -p $(SWIFT_WORK)
	cd $(SWIFT_WORK) && npm pack --silent --ignore-scripts tree-sitter-swift@$(SWIFT_VERSION)
	cd $(SWIFT_WORK) && echo "$(SWIFT_SHA256)  tree-sitter-swift-$(SWIFT_VERSION).tgz" | sha256sum -c -
	cd $(SWIFT_WORK) && tar xzf *.tgz --strip-components=2 package/src
	tar xzf $(SWIFT_WORK)/*.tgz -C $(@D) --strip-components=1 package/LICENSE
	$(CC) -shared -fPIC -O1 -I$(SWIFT_WORK) $(SWIFT_WORK)/parser.c $(SWIFT_WORK)/scanner.c -o $@
	rm -r $(SWIFT_WORK)
