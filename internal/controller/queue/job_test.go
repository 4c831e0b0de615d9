package queue

import (
	"context"
	"testing"
)

func TestAJobThatPanicsFails(t *testing.T) {
	job := Start(t.Context(), 0, func() {}, func(context.Context) (int, error) { panic("a bug") })
	if <-job.Answered; job.Latest().Err == nil {
		t.Error("it has no error")
	}
}
