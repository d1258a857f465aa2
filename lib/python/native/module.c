/* The module's entry point. _native.pyi describes its functions. */
#include "native.h"

static PyMethodDef functions[] = {{"close", handle_close, METH_O, NULL}, {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "libcollate._native",
                                 .m_size = -1, .m_methods = functions};

static bool add_constants(PyObject *module) {
    return PyModule_AddStringConstant(module, "VERSION", collate_version()) == 0 &&
           PyModule_AddIntConstant(module, "FOR_LOADER", COLLATE_FOR_LOADER) == 0 &&
           PyModule_AddIntConstant(module, "FOR_COLLATOR", COLLATE_FOR_COLLATOR) == 0 &&
           PyModule_AddIntConstant(module, "FOR_DATASET", COLLATE_FOR_DATASET) == 0 &&
           PyModule_AddIntConstant(module, "FOR_GROUP", COLLATE_FOR_GROUP) == 0 &&
           PyModule_AddIntConstant(module, "FOR_CONVERTER", COLLATE_FOR_CONVERTER) == 0 &&
           PyModule_AddIntConstant(module, "FOR_WRITER", COLLATE_FOR_WRITER) == 0;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && !(errors_init(module) && tensor_init(module) && add_constants(module) &&
                    PyModule_AddFunctions(module, options_functions) == 0 &&
                    PyModule_AddFunctions(module, convert_functions) == 0 &&
                    PyModule_AddFunctions(module, group_functions) == 0 &&
                    PyModule_AddFunctions(module, loader_functions) == 0 &&
                    PyModule_AddFunctions(module, writer_functions) == 0 &&
                    PyModule_AddFunctions(module, dataset_functions) == 0))
        Py_CLEAR(module);
    return module;
}
