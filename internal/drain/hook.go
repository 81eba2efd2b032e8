package drain

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// A preStop hook can be made to wait if it is a native sleep, the sleep program, or anything that a shell runs.
// Any other program may be in an image that has neither a shell nor sleep.

var (
	shells       = []string{"sh", "bash", "ash", "dash", "ksh", "zsh"}
	leadingSleep = regexp.MustCompile(`^\s*(?:/\S*/)?sleep\s+([0-9]{1,9})s?\s*(?:$|[;\n]|&&)`)
)

// wrapper runs the container's own command, whatever its shell's options, after the sleep.
const (
	wrapper     = `sleep %d; exec "$@"`
	wrapperName = "nacos-registrar-drain"
)

// Of returns the seconds that a container waits before anything else when it is stopped, and whether
// [Add] can lengthen that.
func Of(container *corev1.Container) (seconds int64, extensible bool) {
	hook := preStop(container)
	switch {
	case hook == nil:
		return 0, true
	case hook.Sleep != nil:
		return hook.Sleep.Seconds, hook.Sleep.Seconds >= 0
	case hook.Exec == nil:
		return 0, false
	}
	command := hook.Exec.Command
	shell := shellOf(command)
	script := ""
	switch args := command[len(shell):]; {
	case isSleep(command):
		script = "sleep " + command[1]
	case shell == nil:
		return 0, false
	case len(args) > 1 && args[0] == "-c":
		script = args[1]
	}
	if match := leadingSleep.FindStringSubmatch(script); match != nil {
		seconds, _ = strconv.ParseInt(match[1], 10, 64) // It is at most nine digits.
		return seconds, true
	}
	return 0, shell != nil
}

// setWait makes an extensible hook begin with a wait of that length, and returns by how much it grew.
func setWait(container *corev1.Container, seconds int64) (grown int64) {
	before, _ := Of(container)
	if container.Lifecycle == nil {
		container.Lifecycle = &corev1.Lifecycle{}
	}
	switch hook := container.Lifecycle.PreStop; {
	case (hook == nil || hook.Sleep != nil) && seconds == 0:
		container.Lifecycle.PreStop = nil // Older API servers refuse a sleep of 0.
	case hook == nil || hook.Sleep != nil:
		container.Lifecycle.PreStop = &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds}}
	case isSleep(hook.Exec.Command):
		hook.Exec.Command[1] = strconv.FormatInt(seconds, 10)
	default:
		own, shell := hook.Exec.Command, shellOf(hook.Exec.Command)
		if args := own[len(shell):]; len(args) > 3 && args[2] == wrapperName {
			own = args[3:]
		} else {
			before = 0 // The command's own sleep comes on top.
		}
		hook.Exec.Command = slices.Concat(shell, []string{"-c", fmt.Sprintf(wrapper, seconds), wrapperName}, own)
	}
	return seconds - before
}

func preStop(container *corev1.Container) *corev1.LifecycleHandler {
	if container.Lifecycle == nil {
		return nil
	}
	return container.Lifecycle.PreStop
}

func isSleep(command []string) bool { return len(command) == 2 && path.Base(command[0]) == "sleep" }

// shellOf returns the words of a command that start a shell, or nil.
func shellOf(command []string) []string {
	for i, word := range command[:min(len(command), 2)] {
		switch program := path.Base(word); {
		case slices.Contains(shells, program):
			return command[:i+1]
		case program != "env" && program != "busybox":
			return nil
		}
	}
	return nil
}
