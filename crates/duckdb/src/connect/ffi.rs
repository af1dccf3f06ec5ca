//! As much of DuckDB's C API as bokashi needs, made safe.
#![allow(unsafe_code, reason = "a library that is loaded at run time can be reached in no other way")]

use std::ffi::{CStr, CString, c_char, c_void};
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use bokashi_mask::Cells;
use bokashi_policy::{Code, Problem};
use libloading::Library;

use super::Failure;
use super::library::{self, INSTALL};

const VARCHAR: u32 = 17;

type Handle = *mut c_void;
type Function = Box<dyn Fn(&[Cells]) -> Result<Cells, String> + Send + Sync>;

/// `duckdb_result`, which only the library looks into.
#[repr(C)]
#[derive(Clone, Copy)]
struct Outcome([u64; 3], [Handle; 3]);

macro_rules! api {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        struct Api {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _library: Library,
        }

        impl Api {
            fn load(path: PathBuf) -> Result<Api, libloading::Error> {
                // SAFETY: the user names this library as DuckDB's, and the signatures are those of duckdb.h.
                unsafe {
                    let library = Library::new(path.as_os_str())?;
                    Ok(Api { $($name: *library.get(concat!("duckdb_", stringify!($name)))?,)* _library: library })
                }
            }
        }
    };
}

api! {
    library_version() -> *const c_char;
    open(*const c_char, *mut Handle) -> u32;
    close(*mut Handle);
    connect(Handle, *mut Handle) -> u32;
    disconnect(*mut Handle);
    prepare(Handle, *const c_char, *mut Handle) -> u32;
    prepare_error(Handle) -> *const c_char;
    destroy_prepare(*mut Handle);
    bind_varchar_length(Handle, u64, *const u8, u64) -> u32;
    execute_prepared(Handle, *mut Outcome) -> u32;
    execute_prepared_streaming(Handle, *mut Outcome) -> u32;
    result_error(*mut Outcome) -> *const c_char;
    rows_changed(*mut Outcome) -> u64;
    column_type(*mut Outcome, u64) -> u32;
    column_count(*mut Outcome) -> u64;
    destroy_result(*mut Outcome);
    fetch_chunk(Outcome) -> Handle;
    destroy_data_chunk(*mut Handle);
    data_chunk_get_size(Handle) -> u64;
    data_chunk_get_column_count(Handle) -> u64;
    data_chunk_get_vector(Handle, u64) -> Handle;
    vector_get_data(Handle) -> *const [u8; 16];
    vector_get_validity(Handle) -> *mut u64;
    vector_ensure_validity_writable(Handle);
    validity_set_row_invalid(*mut u64, u64);
    vector_assign_string_element_len(Handle, u64, *const u8, u64);
    create_logical_type(u32) -> Handle;
    destroy_logical_type(*mut Handle);
    create_scalar_function() -> Handle;
    destroy_scalar_function(*mut Handle);
    scalar_function_set_name(Handle, *const c_char);
    scalar_function_add_parameter(Handle, Handle);
    scalar_function_set_return_type(Handle, Handle);
    scalar_function_set_special_handling(Handle);
    scalar_function_set_extra_info(Handle, Handle, unsafe extern "C" fn(Handle));
    scalar_function_set_function(Handle, unsafe extern "C" fn(Handle, Handle, Handle));
    scalar_function_get_extra_info(Handle) -> Handle;
    scalar_function_set_error(Handle, *const c_char);
    register_scalar_function(Handle, Handle) -> u32;
}

/// It is never unloaded, so its functions stay valid.
fn api() -> Result<&'static Api, Problem> {
    static API: OnceLock<Result<Api, Problem>> = OnceLock::new();
    let load = || {
        let (mut paths, mut causes) = (library::candidates().into_iter(), Vec::new());
        let loaded = paths.find_map(|path| Api::load(path).map_err(|failure| causes.push(failure)).ok());
        loaded.ok_or_else(|| library::missing(causes.first()))
    };
    API.get_or_init(load).as_ref().map_err(Problem::clone)
}

/// SAFETY: the pointer must be null, or to a C string.
unsafe fn text(pointer: *const c_char) -> Option<String> {
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into())
}

/// SAFETY: the chunk must be alive and flat, and all its columns VARCHAR.
unsafe fn columns(api: &Api, chunk: Handle) -> Option<Vec<Cells>> {
    let column = |at| unsafe {
        let (rows, vector) = ((api.data_chunk_get_size)(chunk) as usize, (api.data_chunk_get_vector)(chunk, at));
        let (data, validity) = ((api.vector_get_data)(vector), (api.vector_get_validity)(vector));
        let mut cells = Cells::with_capacity(rows, 16 * rows);
        for row in 0..rows {
            if !validity.is_null() && *validity.add(row / 64) >> (row % 64) & 1 == 0 {
                cells.push(None);
                continue;
            }
            // A length, and then up to 12 bytes, or else a prefix and a pointer.
            let cell = data.add(row).cast::<u8>();
            let length = cell.cast::<u32>().read_unaligned() as usize;
            let start = if length <= 12 { cell.add(4) } else { cell.add(8).cast::<*const u8>().read_unaligned() };
            cells.push(Some(str::from_utf8(std::slice::from_raw_parts(start, length)).ok()?));
        }
        Some(cells)
    };
    (0..unsafe { (api.data_chunk_get_column_count)(chunk) }).map(column).collect()
}

/// To an instance of its own, which starts with only memory.
pub(super) struct Connection {
    api: &'static Api,
    database: Handle,
    handle: Handle,
}

pub(super) struct Answer<'a> {
    api: &'static Api,
    statement: Handle,
    outcome: Outcome,
    connection: PhantomData<&'a Connection>,
}

impl Connection {
    pub fn open() -> Result<Connection, Problem> {
        let api = api()?;
        let mut new = Connection { api, database: null_mut(), handle: null_mut() };
        let version = new.version();
        if ["v0.", "v1.0.", "v1.1.", "v1.2."].iter().any(|old| version.starts_with(old)) {
            return Err(Code::MissingProgram.error(format!("libduckdb {version} is too old")).help(INSTALL));
        }
        // SAFETY: each call fills a handle, which `drop` frees, or leaves it null, which that allows.
        match unsafe { (api.open)(null(), &mut new.database) == 0 && (api.connect)(new.database, &mut new.handle) == 0 }
        {
            true => Ok(new),
            false => Err(Code::MissingProgram.error(format!("libduckdb {version} does not start")).help(INSTALL)),
        }
    }

    pub fn version(&self) -> String {
        // SAFETY: it returns a static C string.
        unsafe { text((self.api.library_version)()) }.unwrap_or_default()
    }

    /// Runs one statement. A query's rows are computed as they are asked for.
    pub fn run(&self, sql: &str, parameter: Option<&[u8]>) -> Result<Answer<'_>, Failure> {
        let (api, is_query) = (self.api, sql.starts_with("select"));
        let sql = CString::new(sql).map_err(|_| Failure::Planning("Parser Error: a name holds NUL".into()))?;
        let outcome = Outcome([0; 3], [null_mut(); 3]);
        let mut answer = Answer { api, statement: null_mut(), outcome, connection: PhantomData };
        // SAFETY: the library copies the texts. `Answer` frees the statement and the result, failed or empty ones too.
        unsafe {
            if (api.prepare)(self.handle, sql.as_ptr(), &mut answer.statement) != 0 {
                return Err(Failure::Planning(text((api.prepare_error)(answer.statement)).unwrap_or_default()));
            }
            if parameter
                .is_some_and(|it| (api.bind_varchar_length)(answer.statement, 1, it.as_ptr(), it.len() as u64) != 0)
            {
                return Err(Failure::Unexpected);
            }
            let execute = if is_query { api.execute_prepared_streaming } else { api.execute_prepared };
            match execute(answer.statement, &mut answer.outcome) {
                0 => Ok(answer),
                _ => Err(answer.failure().unwrap_or(Failure::Unexpected)),
            }
        }
    }

    pub fn define(&self, name: &str, arity: usize, function: Function) -> Result<(), Failure> {
        let (api, name) = (self.api, CString::new(name).map_err(|_| Failure::Unexpected)?);
        // SAFETY: the library copies the name and the type, and owns the box until it calls `forget`.
        let state = unsafe {
            let (mut new, mut varchar) = ((api.create_scalar_function)(), (api.create_logical_type)(VARCHAR));
            (api.scalar_function_set_name)(new, name.as_ptr());
            (0..arity).for_each(|_| (api.scalar_function_add_parameter)(new, varchar));
            (api.scalar_function_set_return_type)(new, varchar);
            (api.scalar_function_set_special_handling)(new);
            (api.scalar_function_set_extra_info)(new, Box::into_raw(Box::new(function)).cast(), forget);
            (api.scalar_function_set_function)(new, call);
            let state = (api.register_scalar_function)(self.handle, new);
            (api.destroy_logical_type)(&mut varchar);
            (api.destroy_scalar_function)(&mut new);
            state
        };
        if state == 0 { Ok(()) } else { Err(Failure::Unexpected) }
    }
}

unsafe extern "C" fn forget(function: Handle) {
    // SAFETY: this is the box that `define` gave away, and it comes back once.
    drop(unsafe { Box::from_raw(function.cast::<Function>()) });
}

/// DuckDB calls it on any of its threads.
unsafe extern "C" fn call(info: Handle, input: Handle, output: Handle) {
    let Ok(api) = api() else { return };
    // SAFETY: `define` gave the box, and made input and output VARCHAR. No more rows are written than came in.
    unsafe {
        let function = &*(api.scalar_function_get_extra_info)(info).cast::<Function>();
        let rows = (api.data_chunk_get_size)(input) as usize;
        match catch_unwind(AssertUnwindSafe(|| columns(api, input).map(|arguments| function(&arguments)))) {
            Ok(Some(Ok(cells))) if cells.iter().len() == rows => {
                (api.vector_ensure_validity_writable)(output);
                for (row, cell) in (0..).zip(cells.iter()) {
                    match cell {
                        Some(it) => (api.vector_assign_string_element_len)(output, row, it.as_ptr(), it.len() as u64),
                        None => (api.validity_set_row_invalid)((api.vector_get_validity)(output), row),
                    }
                }
            }
            Ok(Some(Err(cause))) => {
                (api.scalar_function_set_error)(info, CString::new(cause).unwrap_or_default().as_ptr())
            }
            _ => (api.scalar_function_set_error)(info, c"a mask failed".as_ptr()),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: no `Answer` outlives it.
        unsafe {
            (self.api.disconnect)(&mut self.handle);
            (self.api.close)(&mut self.database);
        }
    }
}

impl Answer<'_> {
    fn failure(&mut self) -> Option<Failure> {
        // SAFETY: the result is alive, and its error is null or a C string.
        unsafe { text((self.api.result_error)(&mut self.outcome)) }.map(Failure::Running)
    }

    pub fn rows_changed(&mut self) -> u64 {
        // SAFETY: the result is alive.
        unsafe { (self.api.rows_changed)(&mut self.outcome) }
    }
}

impl Iterator for Answer<'_> {
    type Item = Result<Vec<Cells>, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        let api = self.api;
        // SAFETY: the result is alive, its types are checked, and a fetched chunk is flat and ours to free.
        unsafe {
            if (0..(api.column_count)(&mut self.outcome)).any(|at| (api.column_type)(&mut self.outcome, at) != VARCHAR)
            {
                return Some(Err(Failure::Unexpected));
            }
            let mut chunk = (api.fetch_chunk)(self.outcome);
            if chunk.is_null() {
                return self.failure().map(Err);
            }
            let cells = columns(api, chunk);
            (api.destroy_data_chunk)(&mut chunk);
            Some(cells.ok_or(Failure::Unexpected))
        }
    }
}

impl Drop for Answer<'_> {
    fn drop(&mut self) {
        // SAFETY: both are ours, and both functions allow for one that was never filled.
        unsafe {
            (self.api.destroy_result)(&mut self.outcome);
            (self.api.destroy_prepare)(&mut self.statement);
        }
    }
}
