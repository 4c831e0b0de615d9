package move

// Stage is how far a move has come. Records store it.
type Stage string

// The stages, in order.
const (
	// Begun has changed nothing of the other installer's, so the move is planned anew when it goes on.
	Begun Stage = "Begun"
	// Leaving has lost its Subscription, or may have hidden its release from Helm.
	Leaving Stage = "Leaving"
	// Moved is at rest.
	Moved Stage = "Moved"
	// Returning is on its way back, and has yet to save what would go with its extension.
	Returning Stage = "Returning"
	// Restoring has saved that: the certificates for OLMv0, or a release of what runs for Helm.
	Restoring Stage = "Restoring"
	// Returned may have let the other installer go on, so nothing may be restored a second time.
	Returned Stage = "Returned"
)

// GoesBack reports whether an undo has begun.
func (s Stage) GoesBack() bool { return s == Returning || s == Restoring || s == Returned }

// State says whether a plan that has no obstacle can be carried out. A move that has not begun has no stage.
func (s Stage) State() State {
	switch s {
	case "":
		return Ready
	case Moved:
		return Done
	}
	return Interrupted
}
