package learner

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// exchange is memory that the workers of a host share, with a slot for each
// one's gradient. They all Share, then all Reduce, then all Step.
type exchange struct {
	mapped []byte
	// own is this worker's place among slots, each of size values.
	own, slots, size int
}

func (e *exchange) joined() bool { return e.mapped != nil }

func (e *exchange) slot(i int) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(&e.mapped[4*i*e.size])), e.size)
}

func (e *exchange) close() {
	if e.joined() {
		_ = unix.Munmap(e.mapped) // fails only for an address that is not mapped
	}
	e.mapped = nil
}

// Join maps an existing file as the exchange. It may be removed once all have joined.
type Join struct {
	Path        string
	Slot, Slots int
}

func (r Join) apply(l *Learner) ([]float32, error) {
	f, err := os.OpenFile(r.Path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	l.exchange.close()
	e := exchange{own: r.Slot, slots: r.Slots, size: l.Adapter.Params.Cols}
	// Writing the slot claims its space now: a full disk would later be a crash.
	if _, err := f.WriteAt(make([]byte, 4*e.size), int64(4*e.size*e.own)); err != nil {
		return nil, fmt.Errorf("making room to sum the workers' gradients: %w", err)
	}
	if e.mapped, err = unix.Mmap(int(f.Fd()), 0, 4*e.size*e.slots, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return nil, fmt.Errorf("mapping %s: %w", r.Path, err)
	}
	l.exchange = e
	return nil, nil
}

// Share copies the worker's gradient to its slot.
type Share struct{}

func (Share) apply(l *Learner) ([]float32, error) {
	return nil, l.read(l.exchange.slot(l.exchange.own), l.part(Gradient))
}

// Reduce sums the worker's stripe of every slot into the first, always in the
// order of the slots.
type Reduce struct{}

func (Reduce) apply(l *Learner) ([]float32, error) {
	e := &l.exchange
	lo, hi := e.size*e.own/e.slots, e.size*(e.own+1)/e.slots
	sum := e.slot(0)[lo:hi]
	for i := 1; i < e.slots; i++ {
		for k, v := range e.slot(i)[lo:hi] {
			sum[k] += v
		}
	}
	return nil, nil
}
