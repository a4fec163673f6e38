// Package feed makes each job of a report export what the earlier ones have not. There are two
// kinds, and both take effect in the transaction that sets the job done.
//
// A feed of [Changes] keeps a [Cursor] in pgexport's own tables, and only reads the source. A feed
// with a [Mark] writes to the application's rows that they have been sent.
package feed
