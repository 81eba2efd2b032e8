package rig

import (
	"os"
	"os/exec"
	"path/filepath"
)

// Program is a process other than a manager.
type Program struct{ cmd *exec.Cmd }

// StartProgram runs a command until it is killed or the rig closes. Its output goes to a log of that name.
func (r *Rig) StartProgram(name string, cmd *exec.Cmd) (*Program, error) {
	output, err := os.Create(filepath.Join(r.results, name+".log"))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr, cmd.Env = output, output, append(cmd.Environ(), "HOME="+r.scratch)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	program := &Program{cmd}
	r.programs = append(r.programs, program)
	return program, nil
}

// Usage asks the kernel about the program.
func (p *Program) Usage() (Usage, error) { return UsageOf(p.cmd.Process.Pid) }

// Kill ends the program, unless it has ended already.
func (p *Program) Kill() {
	if p.cmd.Process.Kill() == nil {
		_ = p.cmd.Wait() // It says that it was killed.
	}
}
