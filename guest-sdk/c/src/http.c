// The export of `wasi:http/incoming-handler`, which calls the program's `wb_serve`.
//
// A response is held in memory until it is flushed or `wb_serve` returns, so until then a failure can still
// become a 500.

#include "warpbox/http.h"

#include <stdio.h>
#include <strings.h>

#include "internal.h"

#define HTTP(name) wasi_http_types_##name
#define STREAMS(name) wasi_io_streams_##name
#define PIECE_BYTES ((size_t)64 << 10)

typedef struct {
    char *bytes;
    size_t size, capacity;
} byte_vector;

struct wb_request {
    char *method, *path;
    // A name, then its value, and so on.
    char **headers;
    size_t header_count;
    HTTP(own_incoming_body_t) body;
    STREAMS(own_input_stream_t) stream;
    byte_vector whole;
};

struct wb_response {
    HTTP(own_response_outparam_t) out;
    uint16_t status;
    HTTP(own_fields_t) headers;
    byte_vector unsent;
    // Whether the head has been sent. Then `headers` is gone, and `body` and `stream` are open.
    bool is_started;
    HTTP(own_outgoing_body_t) body;
    STREAMS(own_output_stream_t) stream;
};

// Makes room for `more` bytes and a NUL.
static wb_status reserve(byte_vector *text, size_t more) {
    if (more < text->capacity - text->size) return WB_OK;
    uint64_t needed = (uint64_t)text->size + more + 1;
    uint64_t capacity = needed + (needed / 2);
    char *bytes = capacity < SIZE_MAX ? realloc(text->bytes, (size_t)capacity) : NULL;
    if (!bytes) return wb_fail(WB_OUT_OF_MEMORY, "a body of %llu bytes does not fit in memory", needed);
    text->bytes = bytes;
    text->capacity = (size_t)capacity;
    return WB_OK;
}

static char *take_text(bindings_string_t *text) {
    char *copy = wb_copy_text_(text->ptr, text->len);
    bindings_string_free(text);
    return copy;
}

static char *method_of(HTTP(borrow_incoming_request_t) request) {
    static const char *const NAMES[] = {"GET",     "HEAD",    "POST",  "PUT",  "DELETE",
                                        "CONNECT", "OPTIONS", "TRACE", "PATCH"};
    HTTP(method_t) method;
    HTTP(method_incoming_request_method)(request, &method);
    if (method.tag == WASI_HTTP_TYPES_METHOD_OTHER) return take_text(&method.val.other);
    return wb_copy_text_((const uint8_t *)NAMES[method.tag], strlen(NAMES[method.tag]));
}

static wb_request open_request(HTTP(borrow_incoming_request_t) raw) {
    wb_request request = {.method = method_of(raw)};
    bindings_string_t path;
    if (!HTTP(method_incoming_request_path_with_query)(raw, &path)) bindings_string_dup(&path, "/");
    request.path = take_text(&path);

    HTTP(own_headers_t) fields = HTTP(method_incoming_request_headers)(raw);
    HTTP(list_tuple2_field_name_field_value_t) entries;
    HTTP(method_fields_entries)(HTTP(borrow_fields)(fields), &entries);
    HTTP(fields_drop_own)(fields);
    request.header_count = 2 * entries.len;
    request.headers = (char **)wb_allocate_(request.header_count, sizeof(char *));
    for (size_t i = 0; i < entries.len; i++) {
        request.headers[2 * i] = wb_copy_text_(entries.ptr[i].f0.ptr, entries.ptr[i].f0.len);
        request.headers[(2 * i) + 1] = wb_copy_text_(entries.ptr[i].f1.ptr, entries.ptr[i].f1.len);
    }
    HTTP(list_tuple2_field_name_field_value_free)(&entries);

    // These fail only when asked twice.
    HTTP(method_incoming_request_consume)(raw, &request.body);
    HTTP(method_incoming_body_stream)(HTTP(borrow_incoming_body)(request.body), &request.stream);
    return request;
}

static void close_request(wb_request *request) {
    STREAMS(input_stream_drop_own)(request->stream);
    HTTP(incoming_body_drop_own)(request->body);
    for (size_t i = 0; i < request->header_count; i++) free(request->headers[i]);
    free((void *)request->headers);
    free(request->whole.bytes);
    free(request->path);
    free(request->method);
}

const char *wb_request_method(const wb_request *request) { return request->method; }

const char *wb_request_path(const wb_request *request) { return request->path; }

const char *wb_request_header(const wb_request *request, const char *name) {
    for (size_t i = 0; i < request->header_count; i += 2) {
        if (strcasecmp(request->headers[i], name) == 0) return request->headers[i + 1];
    }
    return NULL;
}

static wb_status broken(STREAMS(stream_error_t) * error, const char *what) {
    STREAMS(stream_error_free)(error);
    return wb_fail(WB_OTHER, "the %s was broken off", what);
}

wb_status wb_request_read(wb_request *request, void *bytes, size_t capacity, size_t *size) {
    STREAMS(borrow_input_stream_t) stream = STREAMS(borrow_input_stream)(request->stream);
    bindings_list_u8_t piece = {0};
    STREAMS(stream_error_t) error;
    *size = 0;
    if (capacity == 0) return wb_fail(WB_INVALID_ARGUMENT, "there is no room to read into");
    while (piece.len == 0) {
        if (!STREAMS(method_input_stream_blocking_read)(stream, capacity, &piece, &error)) {
            return error.tag == WASI_IO_STREAMS_STREAM_ERROR_CLOSED ? WB_OK : broken(&error, "request");
        }
    }
    memcpy(bytes, piece.ptr, piece.len);
    *size = piece.len;
    bindings_list_u8_free(&piece);
    return WB_OK;
}

wb_status wb_request_body(wb_request *request, char **bytes, size_t *size) {
    byte_vector *whole = &request->whole;
    size_t piece = 0;
    do {
        WB_TRY(reserve(whole, PIECE_BYTES));
        WB_TRY(wb_request_read(request, whole->bytes + whole->size, PIECE_BYTES, &piece));
        whole->size += piece;
    } while (piece != 0);
    whole->bytes[whole->size] = '\0';
    *bytes = whole->bytes;
    if (size) *size = whole->size;
    return WB_OK;
}

static wb_status check_unstarted(const wb_response *response) {
    if (response->is_started) return wb_fail(WB_INVALID_ARGUMENT, "the response's head is already sent");
    return WB_OK;
}

wb_status wb_response_status(wb_response *response, uint16_t status) {
    WB_TRY(check_unstarted(response));
    if (status < 200 || status > 999) return wb_fail(WB_INVALID_ARGUMENT, "%u is not a final status", status);
    response->status = status;
    return WB_OK;
}

wb_status wb_response_header(wb_response *response, const char *name, const char *value) {
    bindings_string_t key;
    WB_TRY(check_unstarted(response));
    WB_TRY(wb_string_(&key, name));
    HTTP(field_value_t) bytes = {(uint8_t *)value, strlen(value)};
    HTTP(header_error_t) error;
    // Those that belong to the connection are the host's to set, and are left out.
    if (HTTP(method_fields_append)(HTTP(borrow_fields)(response->headers), &key, &bytes, &error) ||
        error.tag == WASI_HTTP_TYPES_HEADER_ERROR_FORBIDDEN) {
        return WB_OK;
    }
    return wb_fail(WB_INVALID_ARGUMENT, "the header `%s` has a character that HTTP does not allow", name);
}

wb_status wb_response_write(wb_response *response, const void *bytes, size_t size) {
    byte_vector *unsent = &response->unsent;
    WB_TRY(reserve(unsent, size));
    if (size) memcpy(unsent->bytes + unsent->size, bytes, size);
    unsent->size += size;
    return WB_OK;
}

wb_status wb_response_printf(wb_response *response, const char *format, ...) {
    va_list values;
    size_t size = 0;
    va_start(values, format);
    char *text = wb_format_(&size, format, values);
    va_end(values);
    wb_status status = wb_response_write(response, text, size);
    free(text);
    return status;
}

static void start(wb_response *response) {
    HTTP(own_outgoing_response_t) head = HTTP(constructor_outgoing_response)(response->headers);
    HTTP(method_outgoing_response_set_status_code)(HTTP(borrow_outgoing_response)(head), response->status);
    HTTP(method_outgoing_response_body)(HTTP(borrow_outgoing_response)(head), &response->body);
    HTTP(method_outgoing_body_write)(HTTP(borrow_outgoing_body)(response->body), &response->stream);
    HTTP(result_own_outgoing_response_error_code_t) answer = {.val.ok = head};
    HTTP(static_response_outparam_set)(response->out, &answer);
    response->is_started = true;
}

wb_status wb_response_flush(wb_response *response) {
    if (!response->is_started) start(response);
    STREAMS(borrow_output_stream_t) stream = STREAMS(borrow_output_stream)(response->stream);
    STREAMS(stream_error_t) error;
    bindings_list_u8_t left = {(uint8_t *)response->unsent.bytes, response->unsent.size};
    response->unsent.size = 0;
    while (left.len) {
        uint64_t room = 0;
        if (!STREAMS(method_output_stream_check_write)(stream, &room, &error))
            return broken(&error, "response");
        bindings_list_u8_t piece = {left.ptr, room < left.len ? (size_t)room : left.len};
        bool is_written = room ? STREAMS(method_output_stream_write)(stream, &piece, &error)
                               : STREAMS(method_output_stream_blocking_flush)(stream, &error);
        if (!is_written) return broken(&error, "response");
        left = (bindings_list_u8_t){left.ptr + piece.len, left.len - piece.len};
    }
    return WB_OK;
}

// Sends the rest, with its length if that is all of it.
static wb_status finish(wb_response *response) {
    bindings_string_t key;
    bindings_string_set(&key, "content-length");
    if (!response->is_started && response->status != 204 && response->status != 304 &&
        !HTTP(method_fields_has)(HTTP(borrow_fields)(response->headers), &key)) {
        char length[16];
        (void)snprintf(length, sizeof length, "%zu", response->unsent.size);
        WB_TRY(wb_response_header(response, "content-length", length));
    }
    return wb_response_flush(response);
}

void exports_wasi_http_incoming_handler_handle(HTTP(own_incoming_request_t) raw,
                                               HTTP(own_response_outparam_t) out) {
    wb_request request = open_request(HTTP(borrow_incoming_request)(raw));
    wb_response response = {.out = out, .status = 200, .headers = HTTP(constructor_fields)()};
    wb_status status = wb_serve(&request, &response);
    if (status == WB_OK) status = finish(&response);
    if (status != WB_OK) (void)fprintf(stderr, "error[%s]: %s\n", wb_status_name(status), wb_error_message());
    bool is_whole = status == WB_OK || !response.is_started;
    if (!response.is_started) {
        HTTP(fields_drop_own)(response.headers);
        response.headers = HTTP(constructor_fields)();
        response.status = 500;
        start(&response);
    }
    // There is no `exit` to do it.
    (void)fflush(stdout);

    STREAMS(output_stream_drop_own)(response.stream);
    HTTP(error_code_t) error;
    if (!is_whole) {
        HTTP(outgoing_body_drop_own)(response.body);
    } else if (!HTTP(static_outgoing_body_finish)(response.body, NULL, &error)) {
        HTTP(error_code_free)(&error);
    }
    free(response.unsent.bytes);
    close_request(&request);
    HTTP(incoming_request_drop_own)(raw);
}
