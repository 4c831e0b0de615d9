package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/revisor-k8s/revisor/test/cluster"
)

var errRetired = errors.New("Kubernetes no longer serves its CRDs' apiextensions.k8s.io/v1beta1")

// tryEach takes every package through its life, a few at a time.
func (s *site) tryEach(ctx context.Context, packages []pkg) error {
	var (
		group errgroup.Group
		crds  claims
	)
	score := score{total: len(packages)}
	group.SetLimit(max(s.workers, 1))
	for _, p := range packages {
		group.Go(func() error {
			if err := s.alive(ctx); err != nil {
				return err
			}
			start := time.Now()
			outcome := s.try(ctx, p, &crds)
			if err := s.alive(ctx); err != nil {
				return err
			}
			score.add(p, outcome, time.Since(start))
			return nil
		})
	}
	err := group.Wait()
	if err == nil {
		// What bears no package's mark shows only now. A package that failed has had its line.
		err = s.awaitClean(ctx, func(o cluster.Added) bool {
			return !slices.ContainsFunc(packages, func(p pkg) bool { return p.made(o) })
		})
	}
	return errors.Join(err, score.conclude(s.least))
}

// try installs a package at its older version, upgrades it, and uninstalls it.
func (s *site) try(ctx context.Context, p pkg, crds *claims) error {
	var releases []release
	var names []string
	for _, folder := range p.folders {
		r, err := readRelease(folder)
		if err != nil {
			return err
		}
		if r.hasRetiredCRDs() {
			return errRetired
		}
		releases, names = append(releases, r), append(names, r.crds()...)
	}
	defer crds.hold(names, slices.ContainsFunc(releases, release.guardsOthers))()

	var failure error
	for i, r := range releases {
		image, err := s.ask(ctx, p, r)
		if err == nil {
			err = s.await(ctx, func() error { return s.runs(ctx, p, image) })
		}
		if err != nil {
			failure = fmt.Errorf("%s %s: %w", []string{"install", "upgrade to"}[i], r.version, err)
			break
		}
	}
	err := s.uninstall(ctx, p)
	if err == nil {
		err = s.awaitClean(ctx, p.made)
	}
	if err != nil {
		return errors.Join(failure, fmt.Errorf("uninstall: %w", err))
	}
	return failure
}

// claims keeps apart the packages that have a CRD in common.
type claims struct {
	locks   sync.Map
	cluster sync.RWMutex
}

func (c *claims) hold(names []string, alone bool) (release func()) {
	if alone {
		c.cluster.Lock()
		return c.cluster.Unlock
	}
	c.cluster.RLock()
	slices.Sort(names) // One order for all, so that no two wait for each other.
	var held []*sync.Mutex
	for _, name := range slices.Compact(names) {
		entry, _ := c.locks.LoadOrStore(name, &sync.Mutex{})
		lock := entry.(*sync.Mutex)
		lock.Lock()
		held = append(held, lock)
	}
	return func() {
		for _, lock := range held {
			lock.Unlock()
		}
		c.cluster.RUnlock()
	}
}

// score prints each outcome as it comes.
type score struct {
	mu                             sync.Mutex
	total, passed, failed, skipped int
}

func (s *score) add(p pkg, outcome error, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	word, cause := "ok", ""
	switch {
	case outcome == nil:
		s.passed++
	case errors.Is(outcome, errRetired):
		s.skipped++
		word, cause = "skip", ": "+outcome.Error()
	default:
		s.failed++
		word, cause = "FAIL", ": "+strings.Join(strings.Fields(outcome.Error()), " ")
	}
	fmt.Printf("[%d/%d] %-4s %s (%.0f s)%s\n", s.passed+s.failed+s.skipped, s.total, word, p.name, took.Seconds(), cause)
}

func (s *score) conclude(least float64) error {
	tried := s.passed + s.failed
	if tried == 0 {
		return errors.New("no package was tried")
	}
	share := 100 * float64(s.passed) / float64(tried)
	fmt.Printf("%d of %d passed (%.1f%%), %d failed, %d skipped\n", s.passed, tried, share, s.failed, s.skipped)
	if share < least {
		return fmt.Errorf("fewer than %g%% passed", least)
	}
	return nil
}
