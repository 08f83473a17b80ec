// Package flow puts several stages between a broker and its acknowledgement.
//
// Whatever is chained after [consumer.Consume] runs after the acknowledgement, so a crash
// there loses it. In a [Flow], a message is acknowledged only when nothing made from it
// remains: each value has passed the last stage, been dropped, or given up with its dead
// letter stored. A message that is delivered again runs every stage again.
//
// [From] begins a flow, and [Flow.Run] runs it. [Map], [TryMap], [Filter] and [FlatMap]
// change the values, and [Gather] groups them. Their functions take no context, and must
// not block. [Each] and [EachBatch] call a service, each under its own policy. With Go 1.27,
// each of these is a method too. docs/flows.md has the rules, and some recipes.
package flow
