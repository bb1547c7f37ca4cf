package flow

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestCallersShareClaimedKeysAndOwnTheRest(t *testing.T) {
	var claims Claims[string]
	first := claims.Join(t.Context(), []string{"a", "b", ""}, Share)
	second := claims.Join(t.Context(), []string{"b", "c", ""}, Share)
	alone := claims.Join(t.Context(), []string{"b"}, Alone)
	if !first.OnlyOwn() || second.OnlyOwn() || !alone.OnlyOwn() {
		t.Error("only the second caller should rely on another's batch")
	}
	if second.Claims[0].Batch != first.Own || second.Claims[1].Batch != second.Own || second.Claims[2].Batch != second.Own {
		t.Errorf("the second caller's claims are %+v", second.Claims)
	}
	first.Own.Publish("rows")
	if late := claims.Join(t.Context(), []string{"a"}, Share); !late.Claims[0].Late || late.Own != nil {
		t.Error("a caller who came after the result is not late")
	}
	first.Own.Finish()
	if got, err := second.Claims[0].Batch.WaitFinished(t.Context()); got != "rows" || err != nil || claims.Has("b") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBatchIsCancelledOnlyWhenItsLastCallerLeaves(t *testing.T) {
	var claims Claims[string]
	ctx, hangUp := context.WithCancel(t.Context())
	first := claims.Join(ctx, []string{"a"}, Share)
	second := claims.Join(t.Context(), []string{"a"}, Share)
	hangUp()
	first.Leave()
	if first.Own.Context().Err() != nil {
		t.Fatal("it ended with the caller who started it")
	}
	second.Leave()
	if first.Own.Context().Err() == nil || claims.Has("a") {
		t.Error("it goes on, or can still be joined, with nobody waiting")
	}
}

func TestAllWhoAskDuringAReadingShareTheNext(t *testing.T) {
	began := make(chan struct{})
	proceed := make(chan struct{})
	rounds := NewRounds(func(questions []int) ([]int, error) {
		began <- struct{}{}
		<-proceed
		return questions, nil
	})
	first := rounds.Ask(1)
	<-began
	second := rounds.Ask(2)
	third := rounds.Ask(3)
	close(proceed)
	<-began
	a, _ := first.Wait(t.Context())
	b, _ := third.Wait(t.Context())
	if second != third || !slices.Equal(a, []int{1}) || !slices.Equal(b, []int{2, 3}) {
		t.Errorf("the readings were for %v and %v", a, b)
	}
}

func TestCrowdThatComesBackSharesOneReadingAndALoneCallerIsNotKeptForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, turns, readingTime = 2 * crowd, 5, 20 * time.Millisecond
		rounds := NewRounds(func(questions []int) (int, error) {
			time.Sleep(readingTime)
			return len(questions), nil
		})
		mostShared := make([]int, callers)
		var asking sync.WaitGroup
		for caller := range callers {
			asking.Go(func() {
				time.Sleep(time.Duration(caller/crowd) * readingTime / 2) // they start as two crowds
				for range turns {
					time.Sleep(time.Millisecond)
					shared, _ := rounds.Ask(caller).Wait(t.Context())
					mostShared[caller] = max(mostShared[caller], shared)
				}
			})
		}
		asking.Wait()
		if slices.Min(mostShared) != callers {
			t.Errorf("the most that shared a reading with each caller were %v", mostShared)
		}
		began := time.Now()
		_, _ = rounds.Ask(0).Wait(t.Context())
		if waited := time.Since(began); waited > longestPause+readingTime {
			t.Errorf("a lone caller waited for %s of the test's own clock", waited)
		}
	})
}

func TestLoopThatPanicsRunsAgainAndCloseWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group := NewGroup(slog.New(slog.DiscardHandler))
		running := make(chan struct{})
		runs := 0
		ended := false
		group.Go("buggy", func(ctx context.Context) {
			runs++
			if runs == 1 {
				panic(errors.New("a bug"))
			}
			close(running)
			<-ctx.Done()
			Sleep(context.Background(), restartAfter)
			ended = true
		})
		<-running
		if err := group.Close(t.Context()); err != nil || !ended || runs != 2 {
			t.Errorf("after %d runs, Close gave %v, and the loop had ended: %t", runs, err, ended)
		}
	})
}
