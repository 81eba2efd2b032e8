package kube

import "time"

// restPerMember lets a pass that every change asks for look at 2,500 members a second.
const restPerMember = 400 * time.Microsecond

// Rest returns the wait before another pass over all the members of a policy or a service. At a fixed
// wait, each change would cost more the larger the group in which it happens.
func Rest(least time.Duration, members int) time.Duration {
	return max(least, time.Duration(members)*restPerMember)
}
