//go:build large

package feed

import "testing"

func TestLargeFeedSendsEachRowOnceThroughCrashes(t *testing.T) {
	testFeedThroughCrashes(t, 2_000_000, 8, "5s")
}

func TestLargeReplayingChangesGivesTheTable(t *testing.T) { testReplay(t, 200_000, 60) }
