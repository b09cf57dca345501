# The same program with Make and pkg-config. Its outputs go to build/.
KILN := $(shell pkg-config --variable=kiln kiln)
CFLAGS += $(shell pkg-config --cflags kiln)
LDLIBS += $(shell pkg-config --libs kiln)

build/app: main.c build/normalize.o
	$(CC) $(CFLAGS) -Ibuild $^ $(LDLIBS) -o $@

build/%.o: specs/%.kiln
	$(KILN) compile $< -o $@ --depfile build/$*.d

-include build/*.d
