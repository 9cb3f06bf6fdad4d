// HTTP functions for `warpbox serve`. The project needs `http = true`.
#pragma once

#include "core.h"

typedef struct wb_request wb_request;
typedef struct wb_response wb_response;

// The program defines this in place of `main`. The response is sent when it returns. If it fails, the
// failure goes to the log, and the caller gets a bare 500, or a broken body if some was already sent.
WB_API wb_status wb_serve(wb_request *request, wb_response *response);

// What these give lasts until `wb_serve` returns.
WB_API const char *wb_request_method(const wb_request *request);
// With the query, if there is one.
WB_API const char *wb_request_path(const wb_request *request);
// The first header with that name, in any case, or NULL.
WB_API const char *wb_request_header(const wb_request *request, const char *name);

// The whole body, or what `wb_request_read` has left of it, followed by a NUL. `size` may be NULL.
WB_API wb_status wb_request_body(wb_request *request, char **bytes, size_t *size);

// Waits for the next piece of the body. `size` is 0 only at its end.
WB_API wb_status wb_request_read(wb_request *request, void *bytes, size_t capacity, size_t *size);

// It is 200 unless this is called.
WB_API wb_status wb_response_status(wb_response *response, uint16_t status);
WB_API wb_status wb_response_header(wb_response *response, const char *name, const char *value);
WB_API wb_status wb_response_write(wb_response *response, const void *bytes, size_t size);
WB_API __attribute__((format(printf, 2, 3))) wb_status wb_response_printf(wb_response *response,
                                                                          const char *format, ...);

// Sends what there is so far, for a response that streams. The status and the headers are then fixed.
WB_API wb_status wb_response_flush(wb_response *response);
