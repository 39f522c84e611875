// Package bells wakes whoever waits for news of a name.
package bells

import "sync"

// ByName has a bell for each name. The zero value is ready.
type ByName struct {
	mu     sync.Mutex
	byName map[string]chan struct{}
}

// Next closes when the name is next rung. Take it before reading what it guards.
func (b *ByName) Next(name string) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byName == nil {
		b.byName = map[string]chan struct{}{}
	}
	if b.byName[name] == nil {
		b.byName[name] = make(chan struct{})
	}
	return b.byName[name]
}

// Ring wakes those who wait for the name.
func (b *ByName) Ring(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bell := b.byName[name]; bell != nil {
		close(bell)
		delete(b.byName, name)
	}
}

// RingAll wakes everyone.
func (b *ByName) RingAll() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, bell := range b.byName {
		close(bell)
	}
	clear(b.byName)
}
