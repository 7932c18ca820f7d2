#include "merge.h"

#include "messages.h"

#include <string.h>

/* Ranks number their traces on their own, so two traces are one only if their ops agree too. */
static void mark_origin(Ledger *process, uint64_t number) {
    FOR_ROWS(TraceRow, trace, process, ROW_TRACE) {
        trace->process = number;
        trace->variant = trace->length;
    }
    FOR_ROWS(const OpRow, op, process, ROW_OP) {
        const char *name = op->kernel ? op->kernel->mangled : NULL;
        if (op->trace && name)
            ((TraceRow *)op->trace)->variant ^=
                hash_word(hash_bytes(name, strlen(name)), op->position);
    }
    FOR_ROWS(SampleRow, sample, process, ROW_SAMPLE)
        sample->process = number;
    FOR_ROWS(SpanRow, span, process, ROW_SPAN)
        span->process = number;
}

/* The row in terms of `run`. A row that has been merged keeps the index of its twin in `scratch`.
 */
static void translate(Ledger *run, const Schema *schema, Row *row) {
    for (size_t index = 0; index < schema->field_count; index++) {
        Value *value = &row_values(row)[index];
        RowKind target = field_target(&schema->fields[index]);
        if (schema->fields[index].type == TYPE_TEXT && value->text)
            value->text = needed(ledger_text(run, value->text, strlen(value->text), true));
        else if (target != ROW_KIND_COUNT && value->row)
            value->row = ledger_row(run, target, value->row->scratch);
    }
}

static void combine(const Schema *schema, Row *twin, const Row *row) {
    for (size_t index = 0; index < schema->field_count; index++) {
        Value *kept = &row_values(twin)[index];
        Value added = row_values(row)[index];
        FieldRule rule = schema->fields[index].rule;
        if (rule == RULE_SUM)
            kept->number = saturating_add(kept->number, added.number);
        else if (rule == RULE_MAX)
            kept->number = MAX(kept->number, added.number);
        else if (rule == RULE_FIRST && schema->fields[index].type != TYPE_NUMBER && !kept->number)
            *kept = added;
    }
}

bool merge_process(Ledger *run, Ledger *process) {
    mark_origin(process, run->tables[ROW_PROCESS].count);
    for (RowKind kind = 0; kind < ROW_KIND_COUNT; kind++) {
        FOR_ROWS(Row, row, process, kind) {
            translate(run, &schemas[kind], row);
            Row *twin = ledger_find(run, kind, row);
            if (twin && kind == ROW_PROCESS)
                return false;
            if (twin)
                combine(&schemas[kind], twin, row);
            else
                twin = needed(ledger_add(run, kind, row));
            row->scratch = twin->index;
        }
    }
    return true;
}
