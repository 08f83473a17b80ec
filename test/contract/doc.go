// Package contract holds only tests. It has a catalogue of every operator and
// retry stage, puts each through the contract in package observable's
// documentation, and composes them at random for the simulation.
package contract
