package recovery

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/plugin/cli"
)

// maxRows keeps the summary of a fleet on one screen.
const maxRows = 20

// Outcome is what became of one registration.
type Outcome string

// The outcomes. The first three are the phases of the new lifecycle.
const (
	Registered = Outcome(v1alpha1.PhaseRegistered)
	Waiting    = Outcome(v1alpha1.PhaseWaiting)
	Terminated = Outcome(v1alpha1.PhaseTerminated)
	// Outdated is Registered, and still lacks its edit.
	Outdated Outcome = "Outdated"
	// Selected was not touched: this is a dry run, or the run was cut short.
	Selected Outcome = "Selected"
	// Started has a new lifecycle that the controller has not reported on.
	Started Outcome = "Started"
	// Refused could not be patched.
	Refused Outcome = "Refused"
	// Gone was deleted meanwhile.
	Gone Outcome = "Gone"
)

// outcomes has each outcome's words in the summary, the worst first.
var outcomes = []struct {
	Outcome
	words  string
	colour cli.Colour
}{
	{Refused, "refused", cli.Red},
	{Terminated, "terminated again", cli.Red},
	{Outdated, "still without the edit", cli.Red},
	{Waiting, "waiting", cli.Yellow},
	{Selected, "not started", cli.Plain},
	{Started, "started, but the controller has not reported yet", cli.Yellow},
	{Gone, "deleted meanwhile", cli.Faint},
	{Registered, "registered", cli.Green},
}

// Item is one registration that was Terminated, or whose edit was refused.
type Item struct {
	Namespace    string  `json:"namespace"`
	Pod          string  `json:"pod"`
	Registration string  `json:"registration"`
	Service      string  `json:"service"`
	Outcome      Outcome `json:"outcome"`
	Reason       string  `json:"reason,omitempty"`
	Message      string  `json:"message,omitempty"`

	object *v1alpha1.InstanceRegistration
}

// Report is the result of a run, and the schema of -o json.
type Report struct {
	Registrations []*Item `json:"registrations"`
	// LeftAlone counts the selected registrations that needed no new lifecycle.
	LeftAlone int `json:"leftAlone"`
}

func newReport(selected []*v1alpha1.InstanceRegistration) *Report {
	// A service goes as a whole, because consumers cache a partial list.
	slices.SortStableFunc(selected, func(a, b *v1alpha1.InstanceRegistration) int {
		x, y := a.Spec.Nacos, b.Spec.Nacos
		return cmp.Or(cmp.Compare(x.Server, y.Server), cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Group, y.Group), cmp.Compare(x.Service, y.Service))
	})
	report := &Report{Registrations: []*Item{}}
	for _, r := range selected {
		fault := failure(r)
		if !fault.Present() {
			report.LeftAlone++
			continue
		}
		report.Registrations = append(report.Registrations, &Item{
			Namespace: r.Namespace, Pod: r.Spec.Pod.Name, Registration: r.Name, Service: r.Spec.Nacos.Service,
			Outcome: Selected, Reason: fault.Reason, Message: fault.Message, object: r,
		})
	}
	return report
}

func (r *Report) with(outcome Outcome) []*Item {
	return slices.DeleteFunc(slices.Clone(r.Registrations), func(item *Item) bool { return item.Outcome != outcome })
}

func (r *Report) count(outcome Outcome) int { return len(r.with(outcome)) }

func (r *Report) print(session *cli.Session, dryRun, wide bool) {
	out, total := session.Out, len(r.Registrations)
	if total == 0 {
		out.Linef("Nothing to recover: %s selected, none Terminated.", cli.Count(r.LeftAlone, "registration"))
		return
	}
	rows := [][]cli.Cell{cli.Cells("NAMESPACE", "POD", "SERVICE", "OUTCOME", "REASON")}
	if wide {
		rows[0] = append(rows[0], cli.Cells("REGISTRATION", "MESSAGE")...)
	}
	var parts []string
	for _, outcome := range outcomes {
		items := r.with(outcome.Outcome)
		for _, item := range items {
			row := slices.Concat(cli.Cells(item.Namespace, item.Pod, item.Service),
				[]cli.Cell{{Text: string(item.Outcome), Colour: outcome.colour}}, cli.Cells(item.Reason, item.Registration, item.Message))
			rows = append(rows, row[:len(rows[0])])
		}
		if len(items) > 0 && outcome.Outcome != Registered {
			parts = append(parts, fmt.Sprintf("%d %s", len(items), outcome.words))
		}
	}
	if wide || total <= maxRows {
		out.Table(rows)
	} else {
		out.Table(rows[:1+maxRows])
		out.Linef("...and %d more, which -o wide shows.", total-maxRows)
	}

	if dryRun {
		out.Linef("Would recover %s (dry run).", cli.Count(total, "registration"))
		return
	}
	out.Linef("%s.", strings.Join(slices.Insert(parts, 0, fmt.Sprintf("Recovered %d of %s", r.count(Registered), cli.Count(total, "registration"))), "; "))
	if stuck := slices.Concat(r.with(Terminated), r.with(Outdated), r.with(Waiting)); len(stuck) > 0 {
		out.Linef("See why: %s", session.Kubectl(stuck[0].Namespace, "nacos", "explain", stuck[0].Pod))
	}
}
