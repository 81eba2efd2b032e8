package status

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"nacos-registrar.dev/nacos-registrar/api/v1alpha1"
	"nacos-registrar.dev/nacos-registrar/internal/plugin/cli"
)

// PolicyProblem is a policy's condition that is False.
type PolicyProblem struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Condition string `json:"condition"`
	Reason    string `json:"reason"`
	Message   string `json:"message"`
}

// policyProblems covers the policies that made one of the registrations, or that select by the scope's labels.
func policyProblems(policies []v1alpha1.RegistrationPolicy, scope *cli.Scope, registrations []*v1alpha1.InstanceRegistration) ([]PolicyProblem, error) {
	selector, err := labels.Parse(scope.Selector)
	if err != nil {
		return nil, err
	}
	makers := map[types.NamespacedName]bool{}
	for _, r := range registrations {
		makers[types.NamespacedName{Namespace: r.Namespace, Name: r.Policy()}] = true
	}
	var problems []PolicyProblem
	for _, policy := range policies {
		if !makers[types.NamespacedName{Namespace: policy.Namespace, Name: policy.Name}] && !selector.Matches(labels.Set(policy.Spec.Selector.MatchLabels)) {
			continue
		}
		for _, conditionType := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionProtected} {
			if condition := cli.Condition(policy.Status.Conditions, conditionType); condition.Status == metav1.ConditionFalse {
				problems = append(problems, PolicyProblem{policy.Namespace, policy.Name, conditionType, condition.Reason, condition.Message})
			}
		}
	}
	return problems, nil
}

func (r *Report) policyRows(allNamespaces bool) [][]cli.Cell {
	rows := [][]cli.Cell{cli.Cells("POLICY", "PROBLEM", "REASON", "MESSAGE")}
	for _, problem := range r.PolicyProblems {
		if allNamespaces {
			problem.Name = problem.Namespace + "/" + problem.Name
		}
		row := cli.Cells(problem.Name, "not "+problem.Condition, problem.Reason, problem.Message)
		row[1].Colour = cli.Red
		rows = append(rows, row)
	}
	return rows
}
