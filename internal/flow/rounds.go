package flow

import (
	"context"
	"sync"
	"time"
)

const (
	// After a round for so many callers, as many are likely to come soon. A short pause lets them share the next one.
	crowd        = 16
	longestPause = 5 * time.Millisecond
)

// Rounds runs one reading at a time. All who ask during a reading share the
// next, so each caller gets a reading that began after it asked.
type Rounds[Question, Answer any] struct {
	read func([]Question) (Answer, error)

	mu      sync.Mutex
	next    *Round[Question, Answer] // not yet begun
	running bool
	// gathered is closed when the next round has as many questions as are expected.
	gathered chan struct{}
	expected int
}

// Round is one reading.
type Round[Question, Answer any] struct {
	questions []Question
	done      chan struct{}
	answer    Answer
	err       error
}

// NewRounds returns Rounds that call read with the questions of all who share a reading. read must bound its own time.
func NewRounds[Question, Answer any](read func([]Question) (Answer, error)) *Rounds[Question, Answer] {
	return &Rounds[Question, Answer]{read: read}
}

// Ask adds a question to the next reading, and returns that reading at once.
func (r *Rounds[Question, Answer]) Ask(question Question) *Round[Question, Answer] {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.next = &Round[Question, Answer]{done: make(chan struct{})}
	}
	r.next.questions = append(r.next.questions, question)
	if len(r.next.questions) == r.expected {
		close(r.gathered)
	}
	if !r.running {
		r.running = true
		go r.run()
	}
	return r.next
}

func (r *Rounds[Question, Answer]) run() {
	for round := r.takeNext(); round != nil; round = r.takeNext() {
		began := time.Now()
		round.err = Protect(func() (err error) {
			round.answer, err = r.read(round.questions)
			return err
		})
		if len(round.questions) < crowd {
			close(round.done)
			continue
		}
		gathered := r.expect(len(round.questions))
		close(round.done)
		select {
		case <-gathered:
		case <-time.After(min(time.Since(began), longestPause)):
		}
	}
}

// expect returns the event that so many more questions have been added to the next round.
func (r *Rounds[Question, Answer]) expect(questions int) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expected = questions
	if r.next != nil {
		r.expected += len(r.next.questions)
	}
	r.gathered = make(chan struct{})
	return r.gathered
}

func (r *Rounds[Question, Answer]) takeNext() *Round[Question, Answer] {
	r.mu.Lock()
	defer r.mu.Unlock()
	round := r.next
	r.next = nil
	r.expected = 0
	r.running = round != nil
	return round
}

// Wait returns what the reading found.
func (r *Round[Question, Answer]) Wait(ctx context.Context) (Answer, error) {
	if err := Wait(ctx, r.done); err != nil {
		var none Answer
		return none, err
	}
	return r.answer, r.err
}
