/* The half of capture that follows a hot trace: which ops are held, and when they are submitted.
 * All under the queue's lock, with the fast paths shut unless it only submits. */
#ifndef TGSHIM_FOLLOW_H
#define TGSHIM_FOLLOW_H

#include "launch.h"

/* `next` is not the op that was predicted, or none was. Afterwards queue.trace predicts it, or is
 * NULL. */
void follow_steer(const Token *next);

/* Takes the op that the trace predicts, and says whether it is held. */
bool follow_advance(const Launch *launch, uint64_t mark);

/* A cut or a break has come: ends the pass, if there is one, and the recording. */
void follow_end(void);

typedef enum { AS_THEY_CAME, BY_PLAN, BY_PLAN_AS_IT_IS /* it builds no graph */ } Manner;

/* Submits all that is held. The pass goes on. */
void follow_submit(Manner manner);

/* How many predicted ops can follow that need only to be held. There must be a trace. */
uint32_t follow_quick_ops(void);

/* Whether the next op will be held, if it is the predicted one. */
bool follow_holds(void);

#endif
