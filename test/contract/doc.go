// Package contract holds only tests. It has a catalogue of every operator and
// retry stage, puts each through the experiments of internal/audit, and composes
// them at random for the simulation.
package contract
