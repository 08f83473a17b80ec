// Package guards tests the breaker, the limiter, the budget and hedging together: in a
// seeded simulation that looks for wedges, and in long outages on the virtual clock.
package guards
