//! Calls the LAPACK that SciPy ships, from any thread and without the GIL.
#![expect(unsafe_code)]

use std::ffi::{c_int, c_void};

use pykmeans_core::{self as core, Eigenpairs, Error};
use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyCapsule;

/// The buffer that OpenBLAS maps for each concurrent call. It exits the process if that fails.
const BLAS_BUFFER_BYTES: usize = 32 << 20;

/// The symmetric eigensolver `dsyevr`, as `scipy.linalg.cython_lapack` declares it.
type Dsyevr = unsafe extern "C" fn(
    jobz: &u8,
    range: &u8,
    uplo: &u8,
    n: &c_int,
    a: *mut f64,
    lda: &c_int,
    vl: &f64,
    vu: &f64,
    il: &c_int,
    iu: &c_int,
    abstol: &f64,
    m: &mut c_int,
    w: *mut f64,
    z: *mut f64,
    ldz: &c_int,
    isuppz: *mut c_int,
    work: *mut f64,
    lwork: &c_int,
    iwork: *mut c_int,
    liwork: &c_int,
    info: &mut c_int,
);

/// The routines that the core needs.
pub struct Lapack(Dsyevr);

impl Lapack {
    /// Returns SciPy's routines, which the first call imports. Fails unless they take C's `int`.
    pub fn load(py: Python<'_>) -> PyResult<&'static Self> {
        static LAPACK: PyOnceLock<Lapack> = PyOnceLock::new();
        LAPACK.get_or_try_init(py, || {
            let exports = py.import("scipy.linalg.cython_lapack")?.getattr("__pyx_capi__")?;
            let capsule = exports.get_item("dsyevr")?.cast_into::<PyCapsule>()?;
            // SAFETY: Cython names the capsule by the function's signature, a static string.
            let signature = capsule.name()?.map(|name| unsafe { name.as_cstr() });
            if signature.unwrap_or_default().to_string_lossy().matches(" int *").count() != 11 {
                let message = format!("KFlats needs a 32-bit dsyevr, but SciPy has {signature:?}");
                return Err(PyImportError::new_err(message));
            }
            let address = capsule.pointer_checked(signature)?.as_ptr();
            // SAFETY: the function has this type, and Python never unloads an extension module.
            Ok(Self(unsafe { std::mem::transmute::<*mut c_void, Dsyevr>(address) }))
        })
    }
}

impl core::Eigensolver for Lapack {
    /// Calls `dsyevr`. Its bisection can miss a repeated eigenvalue; all are computed in that case.
    fn compute_eigenpairs(
        &self,
        matrix: &[f64],
        d: usize,
        count: usize,
    ) -> core::Result<Eigenpairs> {
        assert!(matrix.len() == d * d && (1..=d).contains(&count));
        if core::has_resource_limit() {
            core::require_memory(BLAS_BUFFER_BYTES)?;
        }
        for count in [count, d] {
            core::require_memory(size_of::<f64>() * d * (d + count + 72))?;
            let (mut matrix, mut support) = (matrix.to_vec(), vec![0; 2 * d]);
            let (mut values, mut vectors) = (vec![0.0; d], vec![0.0; count * d]);
            let (mut work, mut integer_work) = (vec![0.0; 64 * d], vec![0; 10 * d]);
            let (n, mut found_count, mut status) = (d as c_int, 0, 0);
            // SAFETY: each array has at least the length that LAPACK documents for these arguments.
            unsafe {
                self.0(
                    &b'V',
                    &b'I',
                    &b'U', // LAPACK is column-major.
                    &n,
                    matrix.as_mut_ptr(),
                    &n,
                    &0.0,
                    &0.0,
                    &(n + 1 - count as c_int),
                    &n,
                    &0.0,
                    &mut found_count,
                    values.as_mut_ptr(),
                    vectors.as_mut_ptr(),
                    &n,
                    support.as_mut_ptr(),
                    work.as_mut_ptr(),
                    &(work.len() as c_int),
                    integer_work.as_mut_ptr(),
                    &(integer_work.len() as c_int),
                    &mut status,
                );
            }
            if status == 0 && found_count as usize == count {
                values.truncate(count);
                return Ok(Eigenpairs { values, vectors });
            }
        }
        Err(Error::InvalidInput(format!(
            "dsyevr did not converge on a {d} × {d} covariance matrix"
        )))
    }
}
