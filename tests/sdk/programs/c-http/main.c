#include <string.h>
#include <warpbox/http.h>

wb_status wb_serve(wb_request *request, wb_response *response) {
    const char *path = wb_request_path(request);
    if (strcmp(path, "/echo") == 0) {
        char *body = NULL;
        size_t size = 0;
        WB_TRY(wb_request_body(request, &body, &size));
        return wb_response_write(response, body, size);
    }
    WB_TRY(wb_response_status(response, 201));
    WB_TRY(wb_response_header(response, "X-Seen", wb_request_header(request, "X-COLOUR")));
    WB_TRY(wb_response_printf(response, "%s %s", wb_request_method(request), path));
    if (strstr(path, "flush")) WB_TRY(wb_response_flush(response));
    return strstr(path, "fail") ? wb_response_header(response, "X-Bad", "a\r\nb: c") : WB_OK;
}
