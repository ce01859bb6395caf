#include <math.h>
#include <stdio.h>

#include "api/load.h"
#include "base/json.h"

static size_t bucket_of(uint64_t nanos)
{
    size_t shift = nanos < 2 * KR_LOAD_STEPS ? 0 : (size_t)(57 - __builtin_clzll(nanos));
    size_t bucket = shift * KR_LOAD_STEPS + (size_t)(nanos >> shift);
    return bucket < KR_LOAD_BUCKETS ? bucket : KR_LOAD_BUCKETS - 1;
}

static double middle_of(size_t bucket)
{
    size_t shift = bucket < 2 * KR_LOAD_STEPS ? 0 : bucket / KR_LOAD_STEPS - 1;
    return ldexp((double)(bucket - shift * KR_LOAD_STEPS) + 0.5, (int)shift);
}

void kr_load_count(kr_load_tally *tally, uint64_t nanos)
{
    tally->requests++;
    tally->sum += (double)nanos;
    tally->sum_of_squares += (double)nanos * (double)nanos;
    tally->longest = nanos > tally->longest ? nanos : tally->longest;
    tally->buckets[bucket_of(nanos)]++;
}

void kr_load_count_error(kr_load_tally *tally, const char *message)
{
    if (tally->errors++ == 0) {
        (void)snprintf(tally->first_error, sizeof tally->first_error, "%s", message);
    }
}

void kr_load_merge(kr_load_tally *total, const kr_load_tally *part)
{
    if (total->errors == 0) {
        memcpy(total->first_error, part->first_error, sizeof total->first_error);
    }
    total->requests += part->requests;
    total->errors += part->errors;
    total->sum += part->sum;
    total->sum_of_squares += part->sum_of_squares;
    total->longest = part->longest > total->longest ? part->longest : total->longest;
    for (size_t i = 0; i < KR_LOAD_BUCKETS; i++) {
        total->buckets[i] += part->buckets[i];
    }
}

static double percentile(const kr_load_tally *tally, uint64_t percent)
{
    uint64_t seen = 0;
    for (size_t i = 0; i < KR_LOAD_BUCKETS && tally->requests > 0; i++) {
        seen += tally->buckets[i];
        if (seen * 100 >= tally->requests * percent) {
            return fmin(middle_of(i), (double)tally->longest);
        }
    }
    return 0;
}

/* With three decimals, and not by "%f", whose point follows the locale. */
static void add_fraction(kr_builder *json, const char *name, double value)
{
    long long thousandths = llround(value * 1000);
    kr_json_begin_value(json, name);
    kr_add_format(json, "%lld.%03lld", thousandths / 1000, thousandths % 1000);
}

void kr_load_report(const kr_load_tally *tally, double seconds, kr_builder *json)
{
    double count = (double)tally->requests, mean = count > 0 ? tally->sum / count : 0;
    double variance = count > 1 ? fmax(0, (tally->sum_of_squares - count * mean * mean) / (count - 1)) : 0;
    kr_json_open(json, NULL, '{');
    kr_json_add_int(json, "requests", (int64_t)tally->requests);
    kr_json_add_int(json, "errors", (int64_t)tally->errors);
    kr_json_add_text(json, "first_error", tally->errors > 0 ? tally->first_error : NULL);
    add_fraction(json, "seconds", seconds);
    add_fraction(json, "rate", count / seconds);
    add_fraction(json, "mean_us", mean / 1000);
    add_fraction(json, "stddev_us", sqrt(variance) / 1000);
    add_fraction(json, "p50_us", percentile(tally, 50) / 1000);
    add_fraction(json, "p95_us", percentile(tally, 95) / 1000);
    add_fraction(json, "p99_us", percentile(tally, 99) / 1000);
    add_fraction(json, "max_us", (double)tally->longest / 1000);
    kr_json_close(json, '}');
}
