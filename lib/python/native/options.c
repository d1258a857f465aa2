/* The option table, and sets of options. */
#include "native.h"

HANDLE_KIND(option_set, collate_options_destroy)

int as_options(PyObject *handle, void *into) {
    return as_option_set(handle, into);
}

static PyObject *option_table(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    PyObject *list = PyList_New(0);
    const collate_option *option;
    for (size_t i = 0; list && (option = collate_option_at(i)); i++)
        list_append(&list, Py_BuildValue("(sszsOI)", option->name, option->type,
                                         option->default_value, option->help,
                                         option->per_field ? Py_True : Py_False, option->readers));
    return list;
}

static PyObject *options_create(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    collate_error error;
    collate_options *options;
    if (!succeeded(collate_options_create(&options, &error), &error)) {
        collate_options_destroy(options);
        return NULL;
    }
    return handle_wrap(&option_set_kind, options);
}

static PyObject *options_set(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_options *options;
    const char *name, *value;
    collate_error error;
    if (!PyArg_ParseTuple(arguments, "O&sy", as_options, &options, &name, &value) ||
        !succeeded(collate_options_set(options, name, value, &error), &error))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *options_set_subset(PyObject *Py_UNUSED(module), PyObject *arguments) {
    collate_options *options;
    const void *records;
    Py_ssize_t bytes;
    collate_error error;
    if (!PyArg_ParseTuple(arguments, "O&y#", as_options, &options, &records, &bytes) ||
        !succeeded(
            collate_options_set_subset(options, records, (size_t)bytes / sizeof(int64_t), &error),
            &error))
        return NULL;
    Py_RETURN_NONE;
}

PyMethodDef options_functions[] = {{"option_table", option_table, METH_NOARGS, NULL},
                                   {"options_create", options_create, METH_NOARGS, NULL},
                                   {"options_set", options_set, METH_VARARGS, NULL},
                                   {"options_set_subset", options_set_subset, METH_VARARGS, NULL},
                                   {0}};
